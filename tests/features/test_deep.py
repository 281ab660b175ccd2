import math

import numpy as np
import pytest

from broker.core.photometry import DETECTION, FORCED, NJY_ZERO_POINT, concatenate_curves
from broker.features import find_feature_set
from broker.features.event.nights import combine_nights
from broker.surveys import DES, LSST, ZTF
from tests.synthetic import curves_of, point, supernova

START, G, R = 61000.0, 1, 2
EXTRACTOR = find_feature_set("deep").bind(LSST, {})


def visit(day, flux, band=R, error=100.0):
    return point(START + day, flux, error, band, DETECTION if abs(flux) >= 5 * error else FORCED)


def measured(points, **context):
    curves = curves_of(sorted(points))
    for name, value in context.items():
        curves.context[name] = value
    return dict(zip((f.name for f in EXTRACTOR.features), EXTRACTOR.compute(curves)[0].tolist(), strict=True))


def transient(offsets=(0, 0), days=range(-100, 200, 4)):
    return [
        visit(day, 5000 * math.exp(-(((day - 20) / 15) ** 2)) + offset, band)
        for day in days
        for band, offset in zip((G, R), offsets, strict=True)
    ]


def magnitude(flux):
    return NJY_ZERO_POINT - 2.5 * math.log10(flux)


def one_night(fluxes, error=100.0):
    curves = curves_of([visit(1e-3 * number, flux, error=error) for number, flux in enumerate(fluxes)])
    nights, (aside,) = combine_nights(curves, np.zeros(6))
    (night,) = nights.points
    return night["flux"], night["flux_err"], aside["flicker"]


@pytest.mark.parametrize("count", [3, 10, 200])
def test_a_night_is_the_mean_of_the_visits_that_are_not_wild(count):
    tame = 3000 + np.random.default_rng(count).uniform(-150, 150, count)
    wild = [-90_000] * (1 + count // 20)
    for fluxes in (tame, [*wild, *tame], [*tame, *wild]):
        assert one_night(fluxes)[:2] == pytest.approx((tame.mean(), 100 / count**0.5), rel=2e-3)


def test_scatter_within_a_night_widens_the_error_and_is_kept_as_flicker():
    steady, changing = one_night([3000] * 40), one_night(np.linspace(1500, 4500, 40))
    assert changing[0] == pytest.approx(3000, rel=0.02) and changing[1] > 5 * steady[1]
    assert steady[2] == 0 and changing[2] == pytest.approx(0.18, abs=0.02)


@pytest.mark.parametrize("offsets", [(-700, -1500), (0, -3000), (600, 900)])
def test_an_offset_in_each_band_is_taken_out(offsets):
    clean, shifted = measured(transient()), measured(transient(offsets))
    for name in ("brightest_mag", "peak_colour", "width_days", "event_days"):
        assert shifted[name] == pytest.approx(clean[name], rel=0.02, abs=0.03)
    assert shifted["offset"] == pytest.approx(np.mean(offsets) / 4700, abs=0.02)


def test_a_young_transient_keeps_its_first_flux():
    found = measured(transient(days=range(4, 24, 2)))
    assert (found["offset"], found["brightest_mag"]) == pytest.approx((0, magnitude(5000)), abs=1e-3)


@pytest.mark.parametrize(("day", "flux"), [(-50, 40_000), (22, -20_000), (22, 30_000), (150, -5000)])
def test_a_wild_night_is_left_out(day, flux):
    clean, spoilt = measured(transient()), measured([*transient(), visit(day, flux)])
    assert spoilt.pop("spikes") == pytest.approx(1 / 151) and clean.pop("spikes") == 0
    assert spoilt == pytest.approx(clean, nan_ok=True)


def test_a_leap_on_the_newest_night_is_believed():
    found = measured([*(visit(day, 0) for day in range(0, 20, 2)), visit(20, 40_000)])
    assert (found["spikes"], found["seen_peak_days"]) == (0, 0)
    assert found["seen_peak_mag"] == pytest.approx(magnitude(40_000))


def test_a_steady_difference_is_measured_whatever_its_sign():
    above, below = (
        measured([visit(day, sign * (9000 + 10 * day)) for day in range(20)], template_flux=91_000)
        for sign in (1, -1)
    )
    assert (above["one_sidedness"], below["one_sidedness"], below["inverted"]) == (1, -1, 1)
    assert below["brightest_mag"] == above["brightest_mag"] == pytest.approx(magnitude(9190))
    assert below["template_contrast"] == pytest.approx(-2.5, abs=0.01)


def test_only_a_curve_that_rises_again_wanders():
    waves = [visit(day, 3000 + 2000 * math.sin(day / 60)) for day in range(0, 1200, 5)]
    assert measured(transient())["wandering"] == 0 and measured(waves)["wandering"] > 1.2


@pytest.mark.parametrize("survey", [DES, LSST, ZTF])
def test_any_curve_has_the_same_finite_row_in_any_batch(survey):
    rng, compute, parts = np.random.default_rng(0), find_feature_set("deep").bind(survey, {}).compute, []
    for length in (0, 1, 2, 3, 5, 40, 300) * 6:
        points = supernova(rng, length, len(survey.bands), peak_njy=rng.choice([0, 500, -9000, 1e12]))
        points["mjd"] = np.sort(points["mjd"] // rng.choice([1e-3, 1, 30]))
        points["kind"] *= rng.random(length) < rng.choice([0, 0.7, 1])
        parts.append(curves_of(points.tolist()))
    rows = compute(concatenate_curves(parts))
    np.testing.assert_array_equal(rows, np.vstack([compute(part) for part in parts]))
    assert not np.isinf(rows).any()
