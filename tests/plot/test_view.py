import numpy as np
import pytest

from broker.core.photometry import FORCED, LIMIT
from broker.errors import InputError
from broker.plot.figure import draw, save_figure
from broker.plot.view import MAX_EPOCHS, object_view
from broker.scoring.bundle import load_model
from tests.monitor.workers import BareWorker
from tests.synthetic import curves_of, point, supernova


def view_of(model, points, object_id="a"):
    return object_view(model, object_id, curves_of(points))


@pytest.fixture(scope="module")
def points():
    return supernova(np.random.default_rng(0))


def test_probabilities_over_time_are_those_that_the_stream_gave(model, points):
    records = BareWorker(model).take_supernova("a")
    view = view_of(model, points[::-1])
    assert view.epochs == records.alerts.heads["mjd"][records.classified].tolist()
    for track in view.classes:
        published = records.scores.probabilities[:, model.classes.index(track.name)]
        np.testing.assert_allclose(track.probabilities, published, atol=1e-6)
    assert view.classes[0].name == model.classes[records.scores.probabilities[-1].argmax()]
    assert view.n_detections == records.summaries["n_detections"][-1]

    features = dict(zip(model.manifest.features, records.scores.features[-1], strict=True))
    shown = [np.nan if driver.value is None else driver.value for driver in view.drivers]
    np.testing.assert_allclose(shown, [features[driver.feature] for driver in view.drivers], rtol=1e-5)


def test_the_fit_follows_each_bands_points(model, points):
    points = points.copy()
    points["flux"] *= 1 + points["band"] / 4
    view = view_of(model, points)
    assert [band.name for band in view.bands] == list("griz")
    for band in view.bands:
        assert np.median(np.abs(np.interp(band.mjd, view.fit_mjd, band.fit) - band.flux) / band.flux_err) < 2


def test_no_fit_is_drawn_between_seasons(model):
    view = view_of(model, [point(60000), point(60010), point(60300, flux=0, kind=FORCED)])
    assert np.isnan(np.interp([60005, 60150], view.fit_mjd, view.bands[0].fit)).tolist() == [False, True]
    assert view.focus == (60000, 60010)


def test_a_long_curve_is_thinned_but_keeps_its_first_and_last_answers(model):
    view = view_of(model, [point(60000 + day) for day in range(2000)])
    assert len(set(view.epochs)) == MAX_EPOCHS
    assert (view.epochs[:3], view.epochs[-1]) == ([60000, 60001, 60002], 61999)


def test_too_few_detections_give_a_curve_and_no_answer(model):
    view = view_of(model, [point(60000, flux=10, kind=FORCED)])
    assert (view.n_points, view.classes, view.drivers) == (1, [], [])
    assert "too few detections" in draw(view).get_suptitle()


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF")])
def test_a_figure_is_saved_whatever_the_id(model, points, tmp_path, name, start):
    save_figure(view_of(model, points, r"$\nonsense{$"), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_figure_shows_every_point_in_microjansky(model, points):
    bars = draw(view_of(model, points), all_dates=True).axes[0].containers
    drawn = np.concatenate([bar.lines[0].get_ydata() for bar in bars]).astype(float)
    np.testing.assert_allclose(np.sort(drawn), np.sort(points["flux"]) / 1000, rtol=1e-6)


def test_what_cannot_be_drawn_is_a_clear_error(model, points, tmp_path):
    with pytest.raises(InputError, match=r"\.png"):
        save_figure(view_of(model, points), tmp_path / "a.doc")
    with pytest.raises(InputError, match="no point"):
        save_figure(view_of(model, [point(60000, flux=0, band=9, kind=LIMIT)]), tmp_path / "a.png")


def test_limits_are_drawn_but_do_not_pull_the_fit_down():
    model, detections = load_model("ztf"), [point(60000.0 + 4 * night, 1e6, 1e4) for night in range(8)]
    limits = [point(mjd, 0, 3e3, kind=LIMIT) for mjd in (59990.0, 60010.0)]
    (band,) = view_of(model, detections + limits).bands
    assert band.kind.count("limit") == 2 and band.fit == pytest.approx([1e6] * len(band.fit), rel=0.05)
    assert view_of(model, limits).fit_mjd == []
