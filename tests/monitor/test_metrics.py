from collections import Counter

import numpy as np
import prometheus_client
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.core.batch import Decoded, Reason, Unreadable
from broker.core.photometry import FORCED
from broker.core.quality import Defect
from broker.monitor.metrics import Histogram
from tests.monitor.workers import BareWorker, epochs
from tests.synthetic import alerts_of, point, supernova


@given(st.lists(st.lists(st.sampled_from([0.25, 0.5]) | st.floats(0, 2, width=32))))
def test_histogram_equals_the_client_librarys(batches):
    bounds = (0.25, 0.5, 1)
    ours = Histogram(bounds)
    theirs = prometheus_client.Histogram("snbroker_x", "", buckets=bounds, registry=None)
    for batch in batches:
        ours.add(np.array([*batch, np.nan]))
        for value in batch:
            theirs.observe(value)
    expected = {(s.name, s.labels.get("le")): s.value for s in theirs.collect()[0].samples}
    del expected["snbroker_x_created", None]
    assert {(s.name, s.labels.get("le")): s.value for s in ours.metric("x", "").samples} == pytest.approx(
        expected
    )


def test_every_alert_is_counted_once(model):
    worker = BareWorker(model)
    faint = [point(60000, flux=1, kind=FORCED)]
    alerts = alerts_of(("a", 1, [point(60000)]), ("a", 1, [point(60000)]), ("b", 2, faint), ("c", 3, faint))
    alerts.heads["reason"][3] = Reason.BOGUS
    worker.monitor.routed(
        Decoded(
            alerts,
            [Unreadable(4, "cut short")],
            dropped_points=np.bincount([Defect.BOGUS] * 7, minlength=len(Defect)),
        )
    )
    worker.take(alerts.span(0, 3))

    metrics = worker.metrics()
    assert {key[1] for key, count in metrics.items() if key[0] == "alerts_total" and count} == {
        *("none", "duplicate", "too_few_detections", "bogus", "unreadable")
    }
    assert worker.monitor.outcomes() == {"classified": 1, "duplicate": 1, "skipped": 2, "invalid": 1}
    assert (metrics["dead_letters_total",], metrics["dropped_points_total", "bogus"]) == (1, 7)
    assert metrics["live_objects",] == 2


def test_a_batch_with_nothing_classified(model):
    worker = BareWorker(model)
    worker.take(alerts_of(("b", 2, [point(60000, flux=1, kind=FORCED)])))
    assert worker.metrics()["confidence_count",] == 0


def test_classes_and_scores_are_those_of_the_records(model):
    worker = BareWorker(model)
    scores = worker.take_supernova("a").scores
    metrics = worker.metrics()
    counts = Counter(model.classes[row.argmax()] for row in scores.probabilities)
    assert Counter({name: metrics["classifications_total", name] for name in model.classes}) == counts
    assert metrics["confidence_sum",] == pytest.approx(scores.probabilities.max(axis=1).sum())
    assert metrics["novelty_sum",] == pytest.approx(scores.novelty.sum())
    assert metrics["training_confidence",] == model.manifest.reference.mean_confidence


def test_latency_counts_from_the_kafka_timestamp(model, clock):
    clock.now = 1.8e9
    worker = BareWorker(model, wall_clock=clock)
    alerts = epochs("a", supernova(np.random.default_rng(0), n_points=4))
    late, early, unknown = 1.8e12 - 3000, 1.8e12 + 9000, -1
    alerts.heads["published_ms"] = [1.8e12 - 120, late, early, unknown]
    worker.take(alerts)
    metrics = worker.metrics()
    assert [metrics["latency_seconds_bucket", le] for le in ("0.1", "0.15", "5.0", "+Inf")] == [1, 2, 3, 3]
    assert metrics["latency_seconds_sum",] == pytest.approx(3.12)


def test_a_partition_that_has_moved_leaves_no_lag_behind(model):
    worker = BareWorker(model)
    worker.monitor.lag("router", {("in", 0): 5, ("in", 1): 6})
    worker.monitor.lag("scorer", {("routed", 0): 7})
    worker.monitor.lag("router", {("in", 1): 2})
    lags = {frozenset(key[1:]): lag for key, lag in worker.metrics().items() if key[0] == "lag_messages"}
    assert lags == {frozenset(["router", "in", "1"]): 2, frozenset(["scorer", "routed", "0"]): 7}


def test_stages_restores_and_faults(model, clock):
    worker = BareWorker(model, clock=clock)
    with pytest.raises(KeyError), worker.monitor.stage("commit"):
        clock.now += 2
        raise KeyError
    worker.monitor.restored(40)
    worker.monitor.expired(3)
    worker.monitor.fault("registry")
    expected = {
        ("stage_seconds_total", "commit"): 2,
        ("restores_total",): 1,
        ("restored_objects_total",): 40,
        ("expired_objects_total",): 3,
        ("faults_total", "registry"): 1,
    }
    assert expected.items() <= worker.metrics().items()


def test_alerts_add_no_series(model):
    worker = BareWorker(model)
    before = worker.metrics().keys()
    worker.take_supernova('x"} 1\nforged 1')
    assert worker.metrics().keys() == before
