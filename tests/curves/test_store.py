from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.core.batch import Reason
from broker.core.context import TAGS
from broker.core.photometry import DETECTION, FORCED, HISTORY, LIMIT, STANDINGS, TRIGGER, WITHDRAWN
from broker.curves import EVERYTHING, CurveStore, Limits, Selection, model_view, select
from broker.curves.clock import BLOCK
from broker.errors import BrokerError
from tests.synthetic import alerts_of, curves_of, point

DETECTIONS_ONLY = Selection(EVERYTHING.bands, 1 << DETECTION, 1)

points = st.builds(
    point,
    mjd=st.sampled_from([60000.0, 60000.5, 60001.0, 60002.0, 60003.0]),
    flux=st.sampled_from([-5.0, 10.0, 20.0]),
    flux_err=st.sampled_from([1.0, 2.0]),
    band=st.integers(0, 1),
    kind=st.integers(0, 2),
    rank=st.sampled_from([0, 1, 2, 4, 5, 6]),
)
packets = st.lists(st.lists(points, min_size=1, max_size=12), min_size=1, max_size=8)


def reference_view(points, selection):
    """The merge rule with dicts and max()."""
    measurements, exposures = {}, {}
    for mjd, flux, error, rank, band, kind in points:
        measurements.setdefault((mjd, band, kind, rank // STANDINGS), []).append((kind, rank, -error, flux))
    for (mjd, band, kind, _), reports in measurements.items():
        if max(reports)[1] % STANDINGS != WITHDRAWN and selection.kinds >> kind & selection.bands >> band & 1:
            exposures.setdefault((mjd, band), []).append(max(reports))
    best = sorted((*key, *max(rivals)) for key, rivals in exposures.items())
    return [(mjd, flux, -error, rank, band, kind) for mjd, band, kind, rank, error, flux in best]


def view(*points, selection=EVERYTHING):
    return model_view(curves_of(list(points)), selection).points.tolist()


@given(packets, st.integers(1, 7), st.integers(1, 3))
def test_each_alert_sees_the_reference_curve_so_far(packets, kinds, bands):
    selection = Selection(bands, kinds, 0)
    merged = select(
        CurveStore().merge(alerts_of(*(("a", n, packet) for n, packet in enumerate(packets)))), selection
    )
    for n in range(len(packets)):
        so_far = [point for packet in packets[: n + 1] for point in packet]
        assert merged.curves.curve(n).tolist() == reference_view(so_far, selection)
    assert merged.summaries["revision"].tolist() == list(range(1, len(packets) + 1))


@given(packets, st.randoms(), st.integers(1, 40))
def test_order_repeats_and_batches_change_nothing(packets, random, cap):
    alerts = [("a", n, packet) for n, packet in enumerate(packets)]
    in_order, shuffled = CurveStore(Limits(points_per_curve=cap)), CurveStore(Limits(points_per_curve=cap))
    in_order.merge(alerts_of(*alerts))
    for alert in random.sample(alerts * 2, 2 * len(alerts)):
        shuffled.merge(alerts_of(("other", 0, [point(60000.0)]), alert))
    assert shuffled.curve(b"a").points.tolist() == in_order.curve(b"a").points.tolist()
    assert len(in_order.curve(b"a").points) <= cap


def test_the_trigger_beats_its_rounded_repeat():
    exact, rounded = point(60000.0, 10.25, 2, rank=TRIGGER), point(60000.0, 10, 1, rank=HISTORY)
    assert view(rounded, exact) == view(exact, rounded) == [exact]


def test_reprocessing_wins_until_it_is_withdrawn():
    first, second = point(60000.0, 10, rank=STANDINGS), point(60000.0, 20, rank=2 * STANDINGS)
    assert view(second, first) == [second]
    assert view(point(60000.0, 20, rank=2 * STANDINGS + WITHDRAWN), second, first) == [first]


def test_one_exposure_counts_once_even_if_its_time_is_rounded():
    limit, forced = point(60000.0, 0, kind=LIMIT), point(60000.00001, 7, kind=FORCED)
    assert [p[1] for p in view(limit, forced)] == [7]
    assert [p[1] for p in view(limit, forced, point(60000.000004, 9))] == [9]
    assert view(limit, forced, selection=DETECTIONS_ONLY) == []


def test_summaries_and_reasons():
    alerts = alerts_of(
        ("a", 1, [point(60000.0, kind=FORCED)]),
        ("a", 2, [point(60002.0)]),
        ("a", 2, [point(60003.0)]),
        ("a", 3, [point(60004.0)]),
        ("a", 4, [point(60007.0, kind=FORCED)]),
        ("cut", 5, [point(60007.0)]),
    )
    alerts.heads["reason"][[3, 5]] = Reason.BOGUS
    store = CurveStore()
    summaries, curves = select(store.merge(alerts), EVERYTHING._replace(min_detections=1))
    few, bogus = Reason.TOO_FEW_DETECTIONS, Reason.BOGUS
    assert summaries["reason"].tolist() == [few, 0, Reason.DUPLICATE, bogus, 0, bogus]
    assert summaries[4].tolist() == (60007.0, 5.0, 3, 3, 1, 0)
    assert curves.lengths.tolist() == [2, 3]
    assert set(store.snapshots) == set(store.unsaved()) == {b"a"}


def test_an_alert_is_new_even_if_its_point_came_in_another_history():
    early, late = point(60000.0), point(60001.0)
    summaries, _ = select(
        CurveStore().merge(alerts_of(("a", 2, [early, late]), ("a", 1, [early]))), EVERYTHING
    )
    assert summaries[["reason", "revision", "n_points"]].tolist() == [(0, 1, 2), (0, 2, 2)]


@given(st.permutations([(0.5, 0.1), (0.3, 0.1), (0.1, 0.2), (np.nan, 0.0), (0.05, np.nan)]))
def test_the_surest_redshift_wins(redshifts):
    alerts = alerts_of(*(("a", n, [point(60000.0)]) for n in range(len(redshifts))))
    alerts.curves.context["redshift"], alerts.curves.context["redshift_err"] = np.transpose(redshifts)
    context = select(CurveStore().merge(alerts), EVERYTHING).curves.context[-1]
    assert (context["redshift"], context["redshift_err"]) == pytest.approx((0.3, 0.1))


def test_bounds_keep_the_newest():
    store = CurveStore(Limits(points_per_curve=2, alert_ids_per_object=2))
    alerts = alerts_of(*(("a", n, [point(60000.0 + n)]) for n in (1, 2, 3, 3, 2, 1)))
    assert store.merge(alerts).summaries["reason"].tolist() == [0, 0, 0, 1, 1, 0]
    assert store.curve(b"a").points["mjd"].tolist() == [60002, 60003]


def pass_time(store, mjd, n_alerts=BLOCK):
    store.merge(alerts_of(*((f"at {mjd} {n % 4}", n, [point(mjd)]) for n in range(n_alerts))))


@pytest.mark.parametrize("sweep", [True, False])
def test_an_expired_object_starts_again_whether_or_not_it_was_swept(sweep):
    store = CurveStore(Limits(lifetime_days=40))
    store.merge(alerts_of(("a", 1, [point(60000.0)])))
    for mjd in (60000.0, 60025.0, 60050.0):
        pass_time(store, mjd)
    if sweep:
        assert sorted(store.expire()) == [b"a", *(b"at 60000.0 %d" % n for n in range(4))]
    summaries, _ = select(store.merge(alerts_of(("a", 2, [point(60051.0)]))), EVERYTHING)
    assert summaries[["revision", "n_points"]].tolist() == [(1, 1)]


def test_dates_far_ahead_expire_nothing():
    store = CurveStore()
    pass_time(store, 60000.0)
    pass_time(store, 2.9e6, 3 * BLOCK)
    assert store.expire() == []


def test_old_data_replayed_into_a_live_store_builds_up_curves():
    store = CurveStore()
    pass_time(store, 61000.0)
    summaries, _ = select(
        store.merge(alerts_of(*(("old", n, [point(56000.0 + n)]) for n in range(3)))), EVERYTHING
    )
    assert summaries["n_points"].tolist() == [1, 2, 3]


def test_flags_survive_merges_and_snapshots():
    store, restored = CurveStore(), CurveStore()
    store.merge(alerts_of(("a", 1, [point(60000.0)])))
    assert store.first_time(b"a", "young")
    store.merge(alerts_of(("a", 2, [point(60001.0)])))
    restored.load(store.snapshots)
    assert [restored.first_time(b"a", name) for name in ("young", "bright", "bright")] == [False, True, False]
    assert restored.merge(alerts_of(("a", 1, [point(60000.0)]))).summaries["reason"] == Reason.DUPLICATE


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: b"\x09" + state[1:], "version 9"),
        (lambda state: state[:-1], "damaged"),
        (lambda state: state[:5], "damaged"),
    ],
)
def test_bad_snapshots_are_refused(damage, message):
    store = CurveStore()
    store.merge(alerts_of(("a", 1, [point(60000.0)])))
    with pytest.raises(BrokerError, match=message):
        CurveStore().load({b"a": damage(store.snapshots[b"a"])})


def test_no_alerts():
    assert select(CurveStore().merge(alerts_of()), EVERYTHING).curves.size == 0


def test_a_snapshot_with_a_field_of_a_later_release_opens_without_it():
    alerts = alerts_of(("a", 1, [point(60000.0)]))
    alerts.curves.context["ra"], alerts.curves.context["dec"] = 10, 20
    store, other = CurveStore(), CurveStore()
    store.merge(alerts)
    other.load({b"a": store.snapshots[b"a"].replace(TAGS[0].tobytes(), b"else")})
    other.merge(alerts_of(("a", 2, [point(60001.0)])))
    curve = other.curve(b"a")
    assert np.isnan(curve.context["ra"]) and curve.context["dec"] == 20 and len(curve.points) == 2


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([-1, 0, 2e-5, 1, 1]), points), max_size=25),
    st.integers(0, 2),
)
def test_curves_that_mostly_grow_at_their_end_are_the_same_in_a_batch_as_one_by_one(steps, least):
    times, selection = (
        60000 + np.cumsum([step for _, step, _ in steps]),
        EVERYTHING._replace(min_detections=least),
    )
    alerts = [(name, n, [(times[n], *rest[1:])]) for n, (name, _, rest) in enumerate(steps)]
    batch, single = (CurveStore(Limits(points_per_curve=6)) for _ in range(2))
    together = select(batch.merge(alerts_of(*alerts)), selection)
    apart = [select(single.merge(alerts_of(alert)), selection) for alert in alerts]
    assert together.summaries.tobytes() == b"".join(view.summaries.tobytes() for view in apart)
    assert together.curves.points.tobytes() == b"".join(view.curves.points.tobytes() for view in apart)


@pytest.mark.parametrize("received_ms", [0, 1_700_000_000_000], ids=["now", "in 2023"])
@pytest.mark.parametrize(("dates", "newest"), [((60000, 60010, 88000), 1), ((87000, 87010, 88000), 2)])
def test_an_alert_from_the_future_is_not_the_newest_unless_all_are(received_ms, dates, newest):
    alerts = alerts_of(*(("a", number, [point(date)]) for number, date in enumerate(dates)))
    alerts.heads["received_ms"], alerts.curves.context["ra"] = received_ms, range(3)
    for order in permutations(range(3)):
        snapshots = {}
        for number in order:
            store = CurveStore()
            store.load(snapshots)
            store.merge(alerts.span(number, number + 1))
            snapshots = store.snapshots
        assert store.curve(b"a").context["ra"] == newest
