"""Objects of one survey, observed anew by another that has no labelled alerts."""

import numpy as np
import pytest

from broker.core.photometry import DETECTION, concatenate_curves
from broker.core.settings import parse_settings
from broker.errors import InputError
from broker.features.shape.measure import luminosity_distance_pc
from broker.scoring.forecast import brightest_detections
from broker.surveys import LSST
from tests.alerts.made import RUBIN_SCHEMA, container, rubin_alert, rubin_source
from training.augment.alerts.visits import VisitMaker, distances
from training.augment.spectra import KNOTS
from training.data.datasets import load_table
from training.fit.model import fit
from training.recipe import Recipe
from training.selection import kept_for_tests, load_for_recipe, training_part

DEPTHS = dict.fromkeys(LSST.bands, 24.0)
RECIPE = {
    "name": "anew",
    "survey": "lsst",
    "features": "deep",
    "real_sky": True,
    "variables": ["CV"],
    "galactic": ["CV"],
    "sources": [
        {"formula": "disruption", "label": "TDE", "form": "difference", "survey": "ztf", "leave_out": 0.9},
        {
            "formula": "superoutburst",
            "label": "CV",
            "form": "difference",
            "survey": "ztf",
            "leave_out": 0.9,
            "shift": [2, 5],
        },
    ],
    "alerts": {"curves": 4000, "visits": {"depths": DEPTHS, "peak_mag": [22, 0.5]}},
    "templates": None,
    "trees": {"rounds": 15, "params": {"learning_rate": 0.3}},
    "forecast": {"rounds": 5},
}


@pytest.fixture(scope="module")
def recipe():
    return parse_settings(RECIPE, Recipe)


@pytest.fixture(scope="module")
def everything(recipe, tmp_path_factory):
    return load_for_recipe(recipe, tmp_path_factory.mktemp("empty"))


@pytest.fixture(scope="module")
def labelled(recipe, everything):
    return training_part(recipe, everything)


def drawn(recipe, labelled, count):
    maker = VisitMaker(recipe, recipe.alerts, labelled)
    parts = list(maker.draw(np.arange(labelled.size), np.full(2, 0.5), count, np.random.default_rng(0)))
    rows, peaks = (np.concatenate([getattr(part, name) for part in parts]) for name in ("rows", "peaks"))
    return labelled.labels[rows], concatenate_curves([part.curves for part in parts]), peaks


def test_a_share_of_each_source_is_left_out_by_id_alone(everything, labelled):
    assert everything.counts.tolist() == [600, 600] and labelled.counts == pytest.approx([60, 60], abs=20)
    fewer, more = (kept_for_tests(everything.object_ids, share) for share in (0.2, 0.5))
    assert more[fewer].all() and (fewer.mean(), more.mean()) == pytest.approx((0.2, 0.5), abs=0.04)


def test_copies_have_every_band_and_the_wanted_brightness(recipe, labelled):
    labels, curves, peaks = drawn(recipe, labelled, 2000)
    points = curves.points
    assert np.bincount(labels) == pytest.approx([1000, 1000], abs=80)
    assert (np.diff(points["mjd"])[np.diff(curves.owners) == 0] >= 0).all()
    assert np.isfinite(points["flux"]).all() and (points["flux_err"] > 0).all()
    assert np.bincount(points["band"]).min() > len(points) / 10
    assert np.bincount(curves.owners, points["kind"] == DETECTION).min() >= 1
    assert np.nanmedian(peaks["mag"][labels == 0]) == pytest.approx(22, abs=0.4)
    # No view knows a peak that is brighter than its object's, but for its flaws.
    assert np.nanmedian((brightest_detections(curves)["mag"] - peaks["mag"])[labels == 0]) > -0.2
    for label in (0, 1):
        assert np.isfinite(curves.context["template_flux"][labels == label]).mean() == pytest.approx(
            0.4, abs=0.05
        )


def test_a_model_of_simulated_visits_tells_unseen_objects_apart(recipe, everything, labelled):
    model = fit(recipe, labelled)
    unseen = everything.take(np.flatnonzero(~np.isin(everything.object_ids, labelled.object_ids))[::10])
    labels, curves, _ = drawn(recipe, unseen, 500)
    scores = model.score(curves)
    assert np.mean(scores.probabilities.argmax(axis=1) == labels) > 0.8
    assert np.array_equal(
        np.isnan(scores.peak["mjd"]),
        (scores.probabilities.argmax(axis=1) == 1) | np.isnan(scores.peak["mag"]),
    )


def test_a_moved_object_fades_with_its_distance():
    redshifts = np.array([0.02, 0.1, 0.3])
    moved, gain = distances.move(redshifts, np.full(3, 2.0))
    expected = (
        (luminosity_distance_pc(redshifts) / luminosity_distance_pc(moved)) ** 2
        * (1 + moved)
        / (1 + redshifts)
    )
    assert gain == pytest.approx(expected) and gain == pytest.approx([10**-0.8] * 3, rel=1e-3)


def test_a_power_law_spectrum_is_the_same_in_bands_that_the_object_lacks():
    wavelengths, count, stretch = np.array(LSST.wavelengths), 4000, 1.2
    has_band = np.tile([False, True, True, False, False, False], (count, 1))
    found = distances.colourings(
        wavelengths, has_band, -KNOTS[None], np.zeros(count, int), np.zeros(count), np.full(count, stretch),
        np.random.default_rng(0),
    )  # fmt: skip
    flux = found["of_near"] / wavelengths[found["near"]] + found["of_far"] / wavelengths[found["far"]]
    assert np.median(flux, axis=0) == pytest.approx(stretch / wavelengths, rel=0.04)


def test_depths_must_name_every_band(labelled):
    recipe = parse_settings(RECIPE | {"alerts": {"visits": {"depths": {"g": 24}}}}, Recipe)
    with pytest.raises(InputError, match="lacks the bands u, r, i, z, y"):
        VisitMaker(recipe, recipe.alerts, labelled)


def test_alerts_and_a_table_of_labels_are_training_data(tmp_path):
    for number in (1, 2, 3):
        history = [rubin_source(60_990.0 + number, diaObjectId=number)]
        alert = rubin_alert(history, mjd=61_000.0 + number, diaObjectId=number)
        (tmp_path / f"{number}.avro").write_bytes(container(RUBIN_SCHEMA, alert))
    (tmp_path / "labels.csv").write_text("diaObjectId;Class;redshift\n2;AGN;1.5\n1;Ia;\n7;II;\n")
    found = load_table(tmp_path, LSST, tmp_path / "labels.csv")
    assert found.object_ids.tolist() == [b"1", b"2"] and found.curves.lengths.tolist() == [2, 2]
    assert [found.classes[label] for label in found.labels] == ["Ia", "AGN"]
    np.testing.assert_array_equal(found.redshifts, [np.nan, 1.5])
