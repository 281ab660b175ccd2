"""Every Prometheus metric of a worker.

Counts are kept in NumPy arrays, added to once a batch, and become metrics only when scraped.
No label takes its value from an alert.
"""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from broker.core.arrays import Array
from broker.core.batch import Reason
from broker.core.quality import Defect
from broker.curves import CurveStore
from broker.monitor.health import Health
from broker.scoring.bundle import Model

if TYPE_CHECKING:
    from broker.catalogues.matching import LiveCatalogue

Stage = Literal[
    "fetch", "decode", "route", "score", "encode", "journal", "produce", "commit", "snapshot", "restore"
]
Loop = Literal["router", "scorer"]
FaultKind = Literal["kafka", "registry", "transaction"]

LATENCY_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, 7200, 86400)
SHARE_BOUNDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class Histogram:
    """A histogram that takes a whole array of values at once."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self._edges = np.array(bounds, np.float32)
        self._counts = np.zeros(len(bounds) + 1, np.int64)
        self._total = 0.0

    def add(self, values: Array) -> None:
        ordered = np.sort(values.astype(np.float32))  # sorting is quicker than a search for each value
        known = ordered[: ordered.searchsorted(np.inf)]
        self._counts[:-1] += known.searchsorted(self._edges, side="right")
        self._counts[-1] += len(known)
        self._total += float(known.sum(dtype=np.float64))

    def metric(self, name: str, meaning: str) -> Metric:
        bounds = map(floatToGoString, [*self._bounds, np.inf])
        buckets = list(zip(bounds, self._counts.tolist(), strict=True))
        return HistogramMetricFamily(f"snbroker_{name}", meaning, buckets=buckets, sum_value=self._total)


class Metrics:
    """A Prometheus collector. The caller keeps updates and `collect` apart."""

    def __init__(self, model: Model, health: Health) -> None:
        self.model = model
        self._health = health
        self._version = version("snbroker")
        self._process = ProcessCollector(registry=None)
        self.stores: Mapping[int, CurveStore] = {}
        self.catalogues: Sequence[LiveCatalogue] = ()
        self.reasons = np.zeros(len(Reason), np.int64)
        self.classes = np.zeros(len(model.classes), np.int64)
        self.settings: dict[tuple[str, str], int] = {}
        self.dropped_points = np.zeros(len(Defect), np.int64)
        self.possible_losses = 0
        self.possible_loss_at = 0.0
        self.restores = 0
        self.restored_objects = 0
        self.expired_objects = 0
        self.stage_seconds: dict[Stage, float] = dict.fromkeys(get_args(Stage), 0.0)
        self.faults: dict[FaultKind, int] = dict.fromkeys(get_args(FaultKind), 0)
        self.lag: dict[Loop, Mapping[tuple[str, int], int]] = {}
        self.latency = Histogram(LATENCY_BOUNDS)
        self.confidence = Histogram(SHARE_BOUNDS)
        self.novelty = Histogram(SHARE_BOUNDS)

    def outcomes(self) -> dict[str, int]:
        totals = dict.fromkeys((reason.status for reason in Reason), 0)
        for reason in Reason:
            totals[reason.status] += int(self.reasons[reason])
        return totals

    def collect(self) -> Iterator[Metric]:
        yield from self._stream()
        yield from self._state()
        yield from self._science()
        yield from self._process.collect()

    def _stream(self) -> Iterator[Metric]:
        outcomes = {(reason.status, reason.name.lower()): self.reasons[reason] for reason in Reason}
        yield counter(
            "alerts", "Alerts by outcome; invalid ones are dead letters.", outcomes, "status", "reason"
        )
        yield counter("dead_letters", "Messages that could not be read.", self.reasons[Reason.UNREADABLE])
        dropped = {defect.name.lower(): self.dropped_points[defect] for defect in Defect if defect}
        yield counter("dropped_points", "Bad points in alerts that passed the cuts.", dropped, "cause")
        yield counter("stage_seconds", "Time spent in each stage.", self.stage_seconds, "stage")
        yield counter("faults", "Faults that the worker waited out or retried.", self.faults, "kind")
        yield counter("possible_losses", "Times that input may have gone unread.", self.possible_losses)
        yield gauge("possible_loss_timestamp_seconds", "When it last may have, or 0.", self.possible_loss_at)
        lags = {(loop, *place): lag for loop, places in self.lag.items() for place, lag in places.items()}
        yield gauge("lag_messages", "Messages not yet consumed.", lags, "loop", "topic", "partition")
        yield self.latency.metric("latency_seconds", "From an alert's Kafka timestamp to its commit.")

    def _state(self) -> Iterator[Metric]:
        yield gauge("healthy", "1 while every loop turns.", self._health.stuck() is None)
        yield gauge("ready", "1 once state is restored.", self._health.unready() is None)
        yield gauge("partitions", "Partitions whose light curves this worker holds.", len(self.stores))
        yield gauge("live_objects", "Light curves in memory.", sum(map(len, self.stores.values())))
        yield counter("restores", "Restores of state from Kafka.", self.restores)
        yield counter("restored_objects", "Light curves read back by restores.", self.restored_objects)
        yield counter("expired_objects", "Light curves forgotten for their age.", self.expired_objects)

    def _science(self) -> Iterator[Metric]:
        model = self.model
        identity = {(model.label, model.survey.name, self._version): 1}
        yield gauge("model_info", "The model being served.", identity, "model", "survey", "version")
        yield gauge("settings_info", "What decides this worker's records.", self.settings, "name", "digest")
        rows = {each.name: len(each) for each in self.catalogues}
        yield gauge("catalogue_rows", "Rows that alerts are matched to.", rows, "catalogue")
        stale = {each.name: each.is_stale for each in self.catalogues}
        yield gauge("catalogue_stale", "1 while a changed file cannot be used.", stale, "catalogue")
        classes = dict(zip(model.classes, self.classes, strict=True))
        yield counter("classifications", "Classified alerts by likeliest class.", classes, "class")
        yield self.confidence.metric("confidence", "Probability of the likeliest class.")
        yield self.novelty.metric("novelty", "Share of held-out objects that look more ordinary.")
        if reference := model.manifest.reference:
            shares = dict(zip(model.classes, reference.class_shares, strict=True))
            yield gauge("training_class_share", "Likeliest classes of held-out curves.", shares, "class")
            yield gauge("training_confidence", "Their mean confidence.", reference.mean_confidence)
            yield gauge("training_novelty", "Their mean novelty.", reference.mean_novelty)


def counter(name: str, meaning: str, values: Any, *labels: str) -> Metric:
    return _fill(CounterMetricFamily(f"snbroker_{name}", meaning, labels=labels), values)


def gauge(name: str, meaning: str, values: Any, *labels: str) -> Metric:
    return _fill(GaugeMetricFamily(f"snbroker_{name}", meaning, labels=labels), values)


def _fill(family: CounterMetricFamily | GaugeMetricFamily, values: Any) -> Metric:
    """`values` is a number, or a dict from a label's value (a tuple, for several labels) to a number."""
    for key, value in values.items() if isinstance(values, dict) else [((), values)]:
        family.add_metric([str(part) for part in (key if isinstance(key, tuple) else [key])], float(value))
    return family
