import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from hypothesis import given
from hypothesis import strategies as st

from broker.core.photometry import DETECTION, FORCED, POINT
from broker.features.shape import SHAPE, Shape, fit_curve
from broker.surveys import DES, LSST, ZTF, Survey
from tests.features.shape.reference import DenseFit
from tests.synthetic import curves_of, point, supernova

ONE_BAND = Survey("one", ("V",), (5500.0,))
SHUFFLED = Survey("shuffled", ("i", "g", "r"), (7600.0, 4800.0, 6200.0))


def measured(points, survey=DES, redshift=np.nan):
    curves, extractor = curves_of(points), SHAPE.bind(survey, {})
    curves.context["redshift"] = redshift
    return dict(
        zip((feature.name for feature in extractor.features), extractor.compute(curves)[0], strict=True)
    )


@pytest.mark.parametrize("survey", [DES, LSST, ZTF, ONE_BAND, SHUFFLED], ids=lambda survey: survey.name)
@pytest.mark.parametrize("n_points", [1, 2, 15, 400])
@pytest.mark.parametrize("peak_njy", [0, 500, -5000, 1e6])
def test_the_fit_equals_the_dense_gaussian_process(survey, n_points, peak_njy):
    points = supernova(np.random.default_rng(n_points), n_points, len(survey.bands), peak_njy=peak_njy)
    points["mjd"][n_points // 2 :] += 0 if n_points < 100 else 200
    dense, mjd = DenseFit(points, survey), np.linspace(59950, 60400, 200)
    found = fit_curve(curves_of(points), survey, mjd)
    np.testing.assert_allclose(found, dense.flux(mjd), atol=1e-3 * dense.scale)
    assert measured(points, survey)["misfit"] == pytest.approx(dense.misfit, rel=5e-3, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_measures_are_read_from_the_fit_as_their_meanings_say(seed):
    points = supernova(np.random.default_rng(seed), 150)
    points["flux"] *= 1 + points["band"] * (points["mjd"] - 60000) / 300
    found, dense = measured(points, redshift=0.3), DenseFit(points, DES)
    grid = np.arange(dense.mjd[0], dense.mjd[-1], 0.05)
    mean = dense.flux(grid).mean(axis=0)
    peak_mjd = dense.mjd[0] + found["days_before_peak"]
    assert peak_mjd == pytest.approx(grid[mean.argmax()], abs=0.6)

    peak, later, late = dense.flux(peak_mjd + np.array([0, 20, 30])).T
    latest, softening = dense.flux(dense.mjd[-1])[:, 0], 0.05 * peak.mean()
    tilt = np.linspace(-1, 1, 4)

    def redness(flux):
        return np.mean(tilt * flux) / (abs(flux).mean() + softening)

    distance = FlatLambdaCDM(70, 0.3).distmod(0.3).value
    mag = 31.4 - 2.5 * np.log10(peak.mean())
    blue, red = np.interp([3600 * 1.3, 5000 * 1.3], DES.wavelengths, peak)
    expected = {
        "peak_mag": mag,
        "absolute_mag": mag - distance + 2.5 * np.log10(1.3),
        "rest_colour": (red - blue) / (red + blue),
        "flux_30d_after": late.mean() / peak.mean(),
        "z_30d_after": late[3] / (peak[3] + softening),
        "r-i_at_peak": (peak[2] - peak[1]) / (peak[2] + peak[1] + softening),
        "g-r_30d_after": (late[1] - late[0]) / (late[1] + late[0] + softening),
        "redness": redness(peak),
        "reddening_20d_after": redness(later) - redness(peak),
        "red_ratio_30d_after": late @ (1 + tilt) / (later @ (1 + tilt)),
        "latest_flux": latest.mean() / peak.mean(),
        "latest_slope": np.diff(dense.flux(dense.mjd[-1] + [-0.01, 0.01]).mean(axis=0))[0]
        / 0.02
        / peak.mean(),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=5e-3)
    bright = grid[mean > mean.max() / 2]
    assert found["rise_days_50"] == pytest.approx(peak_mjd - bright[0], abs=0.5)
    assert found["rest_fall_days"] == pytest.approx((bright[-1] - peak_mjd) / 1.3, abs=0.5)
    assert np.isnan(found["flux_100d_after"]) == (peak_mjd + 100 >= dense.mjd[-1])


def test_measures_of_the_points_themselves():
    rows = [(0, 20, FORCED), (4, 1000, DETECTION), (6, 100, FORCED), (10, -500, DETECTION), (17, 0, FORCED)]
    found = measured([point(60000 + day, flux, 50, 1, kind) for day, flux, kind in rows])
    flux = np.array([row[1] for row in rows]) / 1000
    expected = {
        **{
            "detections": 2,
            "negative_share": 0.5,
            "undetected_share": 1 / 3,
            "age_days": 13,
            "detected_days": 6,
        },
        **{"gap_before_detection": 4, "gap_after_detection": 7, "highest_snr": 20, "lowest_snr": -10},
        "activity_days": 6 * np.sqrt(391 * 91) / (391 + 91),
        "r_highest": 0.95,
        "r_scatter": flux.std(),
        "skewness": np.mean((flux - flux.mean()) ** 3) / flux.std() ** 3,
        "jitter": np.mean(np.diff(flux) ** 2) / (2 * flux.var()),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert np.isnan([found["g_highest"], found["outside_excess"], found["absolute_mag"]]).all()


def test_plain_edge_cases_are_defined():
    assert np.isnan(list(measured([]).values())).all()
    single = measured([point(60000, 1000, 10)])
    assert single["days_since_peak"] == 0 and single["latest_flux"] == 1 and np.isnan(single["fall_days_50"])
    flat = measured([point(60000 + day, 1000, 10, day % 4) for day in range(60)])
    assert flat["peak_mag"] == pytest.approx(23.9, abs=0.02) and np.isnan(flat["skewness"])
    negative = measured([point(60000 + day, -1000, 10) for day in range(9)])
    assert negative["negative_share"] == 1 and negative["lowest_flux"] < -1
    assert np.isnan(measured([point(60000)], redshift=0.0)["absolute_mag"])


_SIZES = st.floats(2.0**-120, 2.0**120, width=32)
_ANY_POINT = st.tuples(
    st.floats(15020, 88069), _SIZES | _SIZES.map(lambda size: -size) | st.just(0.0), _SIZES, st.integers(0, 5)
)


@given(st.lists(_ANY_POINT, min_size=1, max_size=30))
def test_wild_values_give_a_peak_among_the_points_and_no_infinity(rows):
    curves = curves_of([point(*row) for row in sorted(rows)])
    features, anchors = Shape(LSST).measure(curves)
    assert not np.isinf(features).any()
    assert min(rows)[0] <= anchors["mjd"][0] <= max(rows)[0] and 0 < anchors["flux"][0] < np.inf


def test_a_row_depends_on_its_own_curve_alone():
    rng, compute = np.random.default_rng(1), SHAPE.bind(LSST, {}).compute
    curves = [supernova(rng, size, 6) for size in (80, 1, 200, 5)] + [np.empty(0, POINT)]
    together = compute(curves_of(*curves, *curves))
    alone = np.vstack([compute(curves_of(curve)) for curve in curves])
    assert together.tobytes() == 2 * alone.tobytes()


@pytest.mark.parametrize("seed", range(6))
def test_the_epochs_of_a_curve_give_the_bits_of_fresh_fits(seed):
    rng, compute = np.random.default_rng(seed), SHAPE.bind(LSST, {}).compute
    points = supernova(rng, 150, 6, peak_njy=(0, 3000, 1e6)[seed % 3])
    points["mjd"] = np.sort(60000 + rng.choice(rng.uniform(0, 600, 60), 150) + rng.uniform(0, 0.3, 150))
    changed = points.copy()
    changed["flux"][20] *= 1.01
    epochs = [points[:stop] for stop in (*range(1, 100), 99, 120, 110, 0, 130)] + [changed, points]
    alone = np.vstack([compute(curves_of(curve)) for curve in epochs])
    assert compute(curves_of(*epochs)).tobytes() == alone.tobytes()


def test_the_excess_outside_the_event_is_that_of_the_points_far_from_the_peak():
    points = supernova(np.random.default_rng(0), 200)
    points["mjd"][:20] -= 100
    points["mjd"][-30:] += 200
    found = measured(points)
    phase = points["mjd"] - points["mjd"][0] - found["days_before_peak"]
    outside = points[(phase < -50) | (phase > 120)]
    assert found["outside_excess"] == pytest.approx(
        np.mean((outside["flux"] / outside["flux_err"]) ** 2), 1e-5
    )


def test_neighbours_share_a_channel_among_many_bands_and_unseen_bands_have_none():
    many = Survey("many", tuple("abcdefghijkl"), tuple(np.linspace(3500, 9000, 12).tolist()))
    found = measured(supernova(np.random.default_rng(0), 200, 12), many)
    assert found["a+b_highest"] > 0.7 and found["l_highest"] > 0.7
    names = [feature.name for feature in Shape(ZTF, np.array([0, 1])).features]
    assert "g-r_at_peak" in names and not any(name.startswith(("i_", "r-i")) for name in names)


def test_every_feature_has_its_own_name_and_a_meaning():
    features = SHAPE.bind(LSST, {}).features
    assert len({feature.name for feature in features}) == len({feature.meaning for feature in features})
    assert len({feature.name for feature in features}) == len(features)
