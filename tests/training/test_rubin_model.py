"""The shipped `rubin`: its answers must not depend on how the survey happened to observe."""

import json
import logging

import numpy as np
import pytest

from broker import Pipeline, classify
from broker.core.photometry import DETECTION, DETECTION_SNR, FORCED, Curves
from broker.core.resources import MODELS
from broker.scoring.bundle import load_model
from tests.alerts.made import rubin_packet, rubin_source
from training.augment.views import without_redshift
from training.data.datasets import load_table
from training.selection import was_trained_on


@pytest.fixture(scope="module")
def model():
    return load_model("rubin")


@pytest.fixture(scope="module")
def demo(model):
    return load_table(MODELS.parent / "broker/kafka/demo_sample", model.survey)


@pytest.fixture(scope="module")
def transients(demo):
    chosen = demo.regroup(["Ia", "II", "Ibc", "SLSN", "TDE"])
    return without_redshift(chosen.curves)


def changed(curves, flux):
    points = curves.points.copy()
    points["flux"] = flux
    points["kind"] = np.where(np.abs(flux) >= DETECTION_SNR * points["flux_err"], DETECTION, FORCED)
    return curves._replace(points=points)


def moves(model, before, after):
    """For each curve, how much probability went to other classes."""
    return np.abs(model.score(before).probabilities - model.score(after).probabilities).sum(axis=1) / 2


def test_it_never_saw_the_demo_sample(model, demo):
    assert not was_trained_on(model, demo).any()


def test_an_answer_barely_moves_when_each_visit_is_split_into_fifty(model, transients):
    points = np.repeat(transients.points, 50)
    points["mjd"] += np.tile(np.arange(50) * 1e-5, len(transients.points))
    points["flux_err"] *= np.sqrt(50)
    noise = np.random.default_rng(0).standard_normal((len(transients.points), 50))
    flux = points["flux"] + points["flux_err"] * (noise - noise.mean(axis=1, keepdims=True)).ravel()
    moved = moves(
        model, transients, changed(Curves(50 * transients.offsets, points, transients.context), flux)
    )
    assert np.median(moved) < 0.03 and moved.mean() < 0.06


def test_an_answer_barely_moves_when_two_points_in_a_hundred_are_wild(model, transients):
    rng, points = np.random.default_rng(0), transients.points
    leaps = rng.choice([-1, 1], len(points)) * rng.uniform(10, 50, len(points)) * points["flux_err"]
    moved = moves(
        model, transients, changed(transients, points["flux"] + leaps * (rng.random(len(points)) < 0.02))
    )
    assert np.median(moved) < 0.03 and moved.mean() < 0.1


@pytest.mark.parametrize("share", [-0.3, 0.15])
@pytest.mark.parametrize("bands", [[2], range(6)])
def test_an_answer_barely_moves_when_bands_get_an_offset(model, transients, bands, share):
    points = transients.points
    peaks = np.maximum.reduceat(points["flux"] * (points["kind"] == DETECTION), transients.offsets[:-1])
    offsets = share * peaks[transients.owners] * np.isin(points["band"], bands)
    moved = moves(model, transients, changed(transients, points["flux"] + offsets))
    assert np.median(moved) < 0.06 and moved.mean() < 0.12


def answer(**fields):
    days = np.arange(0, 40, 2.0)
    rise = [
        rubin_source(
            61_000 + day, band="gri"[number % 3], psfFlux=200 * (day + 3) ** 2 * np.exp(-day / 9), **fields
        )
        for number, day in enumerate(days)
    ]
    packet = rubin_packet(
        rise[:-1],
        mjd=rise[-1]["midpointMjdTai"],
        band=rise[-1]["band"],
        psfFlux=rise[-1]["psfFlux"],
        **fields,
    )
    (record,) = Pipeline("rubin", "rubin", cuts=False).process([packet])
    return np.array(list(json.loads(record)["probabilities"].values()))


def test_an_unreliable_object_gets_an_answer_nearer_the_prior(model):
    sure, doubted = answer(reliability=0.9), answer(reliability=0.35)
    np.testing.assert_allclose(doubted, 0.65 * sure + 0.35 * np.array(model.manifest.prior), atol=1e-3)


def test_one_faint_point_gets_an_unsure_answer_and_is_no_kilonova():
    (record,) = map(
        json.loads, Pipeline("rubin", "rubin").process([rubin_packet(psfFlux=1200.0, psfFluxErr=200.0)])
    )
    assert max(record["probabilities"].values()) < 0.6 and record["probabilities"]["KN"] < 0.02


def test_plasticc_says_that_it_is_not_for_real_alerts(caplog):
    with caplog.at_level(logging.WARNING):
        Pipeline("rubin", "rubin"), Pipeline("plasticc", "elasticc")
        assert not caplog.text
        Pipeline("plasticc", "rubin")
    assert "The model rubin is made for them" in caplog.text


def test_catalogued_agn_in_real_alerts_are_called_agn(data):
    table = classify(data / "broker_downloads/fink_rubin.parquet", "rubin").sort("mjd")
    newest = table.filter(status="classified").unique("object_id", keep="last")
    agn = newest.filter(newest["known_type"].is_in(["QSO", "AGN", "Seyfert_1"]))
    assert agn.height > 20 and (agn["class"] == "AGN").mean() > 0.75 and agn["peak_mjd"].null_count() > 15
    assert (newest["novelty"] > 0.99).mean() <= 0.05 and "KN" not in table["class"]
