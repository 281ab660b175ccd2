"""A recipe of several data sets, observed as alerts, from its files to its report."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from broker.cli import main
from broker.core.photometry import DETECTION, LIMIT, concatenate_curves
from broker.errors import InputError
from broker.scoring.bundle import load_model, save_model
from broker.scoring.forecast import brightest_detections
from training import metrics
from training.augment.alerts.copies import AlertMaker
from training.augment.views import at_age, detection_times
from training.fit.model import fit
from training.recipe import TeacherSettings, load_recipe
from training.selection import judges, load_for_model, load_for_recipe

RECIPE = """
name: sky
survey: ztf
real_sky: true
features: event
classes: [fast, slow, AGN]
supernovae: [fast, slow]
variables: [AGN]
prior: {fast: 0.5, slow: 0.3, AGN: 0.2}
sources:
  - {path: transients.csv, about: Made-up transients}
  - {path: again.csv}
  - {path: quasars.csv, form: total, label: AGN, survey: {name: other, bands: [V], wavelengths: [5500]}}
alerts: {curves: 6000}
templates: {count: 24, folds: 2, passes: 0.5}
trees: {rounds: 20, params: {learning_rate: 0.3, max_depth: 3}}
forecast: {rounds: 30, params: {learning_rate: 0.3, max_depth: 4}}
"""
RISE_DAYS = {"fast": 12, "slow": 30}


def transient(number, rng):
    """Only the fast ones have limits, a redshift and a position."""
    kind, days = ("fast", "slow")[number % 2], np.repeat(np.arange(-20.0, 90, 3), 2)
    age = np.maximum(days + rng.uniform(0, 3), 1e-3) / RISE_DAYS[kind]
    mag = 18 - 5 * np.log10(age * np.exp(1 - age)) + rng.normal(0, 0.03, len(days))
    table = pl.DataFrame(
        {"mjd": 59000 + 10 * number + days, "band": ["g", "r"] * (len(days) // 2), "mag": mag}
    )
    detected, fast = pl.col("mag") < 20.3, kind == "fast"
    context = {"ra": number, "dec": 40, "redshift": 0.05}
    return table.filter(detected | fast).select(
        "mjd", "band", pl.when(detected).then("mag"), magerr=pl.when(detected).then(0.06), diffmaglim=20.3,
        object_id=pl.lit(f"t{number}"), **{"class": pl.lit(kind)},
        **{name: pl.lit(value if fast else None, pl.Float64) for name, value in context.items()},
    )  # fmt: skip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("sky"), np.random.default_rng(0)
    transients = pl.concat(transient(number, rng) for number in range(80))
    transients.write_csv(folder / "transients.csv")
    again = transients.filter(pl.col("object_id").is_in(["t0", "t2"]))
    again.with_columns(pl.col("object_id").replace("t2", "renamed")).write_csv(folder / "again.csv")
    walks = 18 + rng.normal(0, 0.06, (20, 150)).cumsum(axis=1)
    quasars = {"object_id": np.repeat(np.arange(20), 150), "mjd": np.tile(58000 + 3.0 * np.arange(150), 20)}
    pl.DataFrame(quasars | {"band": "V", "mag": walks.ravel(), "magerr": 0.01}).write_csv(
        folder / "quasars.csv"
    )
    (folder / "recipe.yaml").write_text(RECIPE)
    return folder


@pytest.fixture(scope="module")
def recipe(folder):
    return load_recipe(folder / "recipe.yaml")


@pytest.fixture(scope="module")
def labelled(recipe, folder):
    return load_for_recipe(recipe, folder)


@pytest.fixture(scope="module")
def model(recipe, labelled, folder):
    save_model(fit(recipe, labelled), folder / "model")
    return load_model(folder / "model")


def test_an_object_in_two_data_sets_counts_once_by_id_or_by_place(recipe, labelled):
    assert (labelled.size, labelled.counts.tolist()) == (102, [40, 40, 20])
    assert labelled.sources[judges(recipe, labelled)].tolist() == [0] * 80


def test_every_class_is_shown_as_alerts_and_in_the_same_forms(recipe, labelled):
    maker = AlertMaker(recipe, recipe.alerts, labelled)
    parts = list(maker.draw(np.arange(labelled.size), np.full(3, 1 / 3), 3000, np.random.default_rng(0)))
    curves = concatenate_curves([part.curves for part in parts])
    labels, points = labelled.labels[np.concatenate([part.rows for part in parts])], curves.points
    assert np.bincount(labels) == pytest.approx([1000] * 3, abs=10)
    assert (np.diff(points["mjd"])[np.diff(curves.owners) == 0] >= 0).all()
    assert np.mean(points["mjd"][curves.offsets[1:] - 1] == detection_times(curves, 1.0)) > 0.95
    for label in range(3):
        assert np.isfinite(curves.context["ra"][labels == label]).mean() == pytest.approx(0.65, abs=0.06)
    quasars = points[labels[curves.owners] == 2]
    assert 0.25 < np.mean(quasars["flux"][quasars["kind"] == DETECTION] < 0) < 0.55
    assert (quasars["kind"] == LIMIT).any() and (quasars["flux"][quasars["kind"] == LIMIT] == 0).all()


def test_the_forecast_looks_ahead_and_then_is_the_measurement(model, labelled):
    curves = labelled.curves.take(np.arange(80))
    truth, young, whole = brightest_detections(curves), at_age(curves, 4), model.score(curves).peak
    early = model.score(young).peak
    for name, near in (("mjd", 1.0), ("mag", 0.03)):
        unmoved = np.median(np.abs(brightest_detections(young)[name] - truth[name]))
        assert np.nanmedian(np.abs(early[name] - truth[name])) < unmoved / 3
        assert np.nanmedian(np.abs(whole[name] - truth[name])) < near
        assert np.nanmedian(early[f"{name}_err"]) > np.nanmedian(whole[f"{name}_err"]) > 0


def test_a_class_without_a_peak_has_no_forecast(model, labelled):
    scores = model.with_prior({"AGN": 1 - 1e-12}).score(at_age(labelled.curves, 0))
    assert (scores.probabilities.argmax(axis=1) == 2).all() and np.isnan(scores.peak.view(float)).all()


def test_another_prior_follows_bayes(model, labelled):
    curves, other = at_age(labelled.curves, 0), model.with_prior({"fast": 0.1})
    assert other.manifest.prior == pytest.approx((0.1, 0.54, 0.36)) and other.label != model.label
    expected = model.score(curves).probabilities * np.divide(other.manifest.prior, model.manifest.prior)
    np.testing.assert_allclose(
        other.score(curves).probabilities, expected / expected.sum(1, keepdims=True), atol=1e-5
    )
    for shares, message in (
        ({"Fast": 0.1}, "Did you mean"),
        ({"fast": 30}, "less than 1"),
        ({"fast": 0}, "above 0"),
    ):
        with pytest.raises(InputError, match=message):
            model.with_prior(shares)


def test_a_prior_from_a_configuration_is_that_of_the_option(model, folder, tmp_path):
    (tmp_path / "config.yaml").write_text(f"model: {folder / 'model'}\nprior: {{fast: 0.1}}\n")
    label = model.with_prior({"fast": 0.1}).label
    for options in (["-c", tmp_path / "config.yaml"], ["-m", folder / "model", "--prior", "fast=0.1"]):
        command = ["classify", folder / "again.csv", "-o", tmp_path / "out.csv", *options]
        assert CliRunner().invoke(main, list(map(str, command))).exit_code == 0
        assert pl.read_csv(tmp_path / "out.csv")["model"].to_list() == [label] * 2


def test_the_bundle_knows_what_is_usual_for_each_class(model):
    column = model.manifest.features.index("risen_days")
    assert [model.usual_values(label, 100)[1, column] for label in (0, 1)] == pytest.approx([9, 24], abs=4)


def test_a_training_object_under_another_name_does_not_judge(model, folder, tmp_path):
    table = pl.read_csv(folder / "again.csv").with_columns(pl.col("object_id") + "-new")
    elsewhere = pl.when(pl.col("ra") == 0).then(200.0).otherwise(pl.col("ra") + 1e-4)
    table.with_columns(ra=elsewhere).write_csv(tmp_path / "new.csv")
    assert load_for_model(model, tmp_path / "new.csv").object_ids.tolist() == [b"t0-new"]


def test_a_split_in_time_judges_the_later_objects(model, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "RESAMPLES", 5)
    command = [
        "evaluate",
        folder / "model",
        "--data",
        folder,
        "--split-at",
        "2021-10-30",
        "--output",
        tmp_path,
    ]
    assert CliRunner().invoke(main, list(map(str, command))).exit_code == 0
    saved = json.loads((tmp_path / "evaluation.json").read_text())
    assert load_model(tmp_path / "model").manifest.objects[:2] == (26, 24)
    assert saved["objects"] == {"fast": 14, "slow": 16, "AGN": 0}
    assert saved["early"]["roc_auc"]["value"] > 0.9 and saved["forecast"]["2"]["objects"] > 20
    assert "Made-up transients" in (tmp_path / "report.html").read_text("utf-8")


def test_trees_learn_from_a_teacher(recipe, labelled):
    pytest.importorskip("torch")
    taught = fit(replace(recipe, teacher=TeacherSettings(networks=2, width=32), forecast=None), labelled)
    assert (
        np.mean(taught.score(labelled.curves).probabilities.argmax(axis=1)[:80] == labelled.labels[:80])
        > 0.95
    )


def test_a_recipe_extends_a_shipped_one(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "extends: ztf\nname: mine\nclasses: [FBOT]\n"
        "sources: [{path: fbots.csv, label: FBOT}]\nprior: {FBOT: 0.01}\n"
    )
    mine, shipped = load_recipe(tmp_path / "mine.yaml"), load_recipe("ztf")
    assert (mine.classes, mine.sources[1:]) == ((*shipped.classes, "FBOT"), shipped.sources)
    assert mine.prior == shipped.prior | {"FBOT": 0.01}
