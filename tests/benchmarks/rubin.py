"""`rubin` beside `plasticc`, without a redshift, on the objects that the recipe of `rubin` leaves out."""

import json
from collections import defaultdict

import numpy as np

from broker.alerts import Cuts, Decoder
from broker.curves import model_view
from broker.files.packets import read_alerts
from broker.offline import merge_packets, sort_inputs
from broker.scoring.bundle import load_model
from broker.surveys import LSST
from tests.benchmarks.workloads import DATA
from tests.benchmarks.years import COUNTS, years_long
from training import metrics
from training.augment.views import cut_at, detections_only, without_redshift
from training.evaluate.rising import forecast_scores, measure_rise
from training.recipe import load_recipe
from training.selection import kept_for_tests, load_for_recipe, was_trained_on

AGN_TYPES = (b"QSO", b"AGN", b"Seyfert_1", b"BLLac")  # SIMBAD's


def median_reliabilities(path):
    scores = defaultdict(dict)
    for item in read_alerts([path]):
        for alert in [item] if isinstance(item, dict) else item.to_pylist():
            key = (alert.get("diaSource") or alert)["diaObjectId"]
            for source in alert.get("diaSourcesList") or [
                alert["diaSource"],
                *(alert["prvDiaSources"] or ()),
            ]:
                scores[str(key).encode()][source["diaSourceId"]] = source["reliability"]
    return {key: np.median(list(values.values())) for key, values in scores.items()}


def real_figures(model, sources, cuts):
    tallies = defaultdict(list)
    for source in sources:
        inputs = sort_inputs([DATA / source.path])
        read = merge_packets(Decoder(inputs.format, LSST, cuts, False, None, inputs.broker), inputs)
        read = read.take(np.flatnonzero(kept_for_tests(read.object_ids, source.leave_out)))
        curves, medians = without_redshift(model_view(read.curves)), median_reliabilities(DATA / source.path)
        is_reliable = np.array([medians[key] >= 0.5 for key in read.object_ids.tolist()])
        scores, is_agn = model.score(curves), np.isin(curves.context["known_type"], AGN_TYPES)
        called_agn = scores.probabilities.argmax(axis=1) == model.classes.index("AGN")
        is_sure, found = scores.probabilities.max(axis=1) > 0.9, detections_only(curves)
        ever_kilonova = np.zeros(curves.size, bool)
        for part in np.array_split(np.arange(len(found.points)), 1 + len(found.points) // 1000):
            owners = found.owners[part]
            best = model.score(cut_at(curves.take(owners), found.points["mjd"][part])).probabilities.argmax(
                axis=1
            )
            ever_kilonova[owners[best == model.classes.index("KN")]] = True
        tallies["AGN called AGN"] += list(called_agn[is_agn])
        tallies["AGN wrong with p > 0.9"] += list((is_sure & ~called_agn)[is_agn])
        tallies["Unreliable objects with p > 0.9"] += list(is_sure[~is_reliable])
        tallies["Reliable objects with novelty over 0.99"] += list(scores.novelty[is_reliable] > 0.99)
        tallies["Objects that are a kilonova at some detection"] += list(ever_kilonova)
    return {title: f"{sum(marks)} of {len(marks)}" for title, marks in tallies.items()}


def labelled_figures(model, deep_ia, elasticc, years):
    def answers(curves):
        return model.score(without_redshift(curves)).probabilities

    figures = {f"Deep Ia called Ia, of {deep_ia.size}": np.mean(answers(deep_ia.curves).argmax(axis=1) == 0)}
    for title, given in (
        ("without", answers(elasticc.curves)),
        ("with", model.score(elasticc.curves).probabilities),
    ):
        odds = given[:, 0] / (given[:, 0] + given[:, model.classes.index("II")])
        figures[f"ELAsTiCC ROC-AUC of {elasticc.size}, {title} photo-z"] = metrics.ranking(
            elasticc.labels == 0, odds
        ).roc_auc
    if model.forecast:
        second_night = forecast_scores(measure_rise(model, without_redshift(deep_ia.curves)))[2]
        figures |= {
            f"Deep Ia, forecast on the second night: {name}": value for name, value in second_night.items()
        }
    curves, names = years
    called = np.array(model.classes)[answers(curves).argmax(axis=1)]
    f1 = {
        name: 2 * np.sum((called == name) & (names == name)) / (np.sum(called == name) + count)
        for name, count in COUNTS.items()
    }
    figures |= {"Years-long curves, macro F1": np.mean(list(f1.values()))} | {
        f"F1 of {n}": f for n, f in f1.items()
    }
    return {title: f"{value:.3f}" for title, value in figures.items()}


def main():
    recipe = load_recipe("rubin")
    labelled = load_for_recipe(recipe, DATA)
    unseen, paths = ~was_trained_on(load_model("rubin"), labelled), [source.path for source in recipe.sources]

    def part(*starts):
        chosen = [number for number, path in enumerate(paths) if path.startswith(starts)]
        return labelled.take(np.flatnonzero(unseen & np.isin(labelled.sources, chosen)))

    years = years_long(part("ztf_labelled/supernovae", "ztf_labelled/tde_forced", "variables/ztf_agn"))
    for name in ("plasticc", "rubin"):
        model = load_model(name)
        figures = {
            "real alerts": real_figures(model, recipe.unlabelled, Cuts()),
            "real alerts, without cuts": real_figures(model, recipe.unlabelled, None),
            "others": labelled_figures(model, part("deep_ia"), part("elasticc"), years),
        }
        print(json.dumps({name: figures}, indent=1))


if __name__ == "__main__":
    main()
