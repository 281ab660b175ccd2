"""From input payloads to routed messages: each object's alerts always go to the same partition."""

from collections.abc import Iterable, Sequence

import numpy as np

from broker.alerts.decoder import Keys
from broker.core.batch import REJECTIONS, Alerts, Decoded, Reason, Unreadable
from broker.kafka.client.streams import Writer
from broker.kafka.topics.messages import MAX_POINTS_PER_ALERT, Formats, partitions_of
from broker.pipeline import Pipeline
from broker.portal.dates import now_ms


def decode(
    pipeline: Pipeline,
    payloads: Sequence[bytes | None],
    published_ms: Iterable[int],
    patient: bool = False,
    keys: Keys | None = None,
) -> Decoded:
    """The pipeline's alerts with their times filled in. One too large to route is unreadable."""
    alerts, unreadable, dropped_points = pipeline.decode(payloads, patient, keys)
    heads, too_long = alerts.heads, alerts.curves.lengths > MAX_POINTS_PER_ALERT
    heads["published_ms"] = np.fromiter(published_ms, np.int64, len(payloads)).clip(min=0)[heads["message"]]
    heads["received_ms"] = now_ms()
    if too_long.any():
        refused = np.unique(heads["message"][too_long])
        cause = f"an alert has more than {MAX_POINTS_PER_ALERT} points"
        causes = dict(unreadable) | dict.fromkeys(refused.tolist(), cause)
        unreadable = [Unreadable(*item) for item in sorted(causes.items())]
        alerts = alerts.take(np.flatnonzero(~np.isin(heads["message"], refused)))
    return Decoded(alerts, unreadable, dropped_points)


def route(alerts: Alerts, writer: Writer, formats: Formats, topic: str, partitions: int) -> None:
    """Write the alerts that passed the cuts, and the rejected triggers, packing each partition's in order."""
    reasons = alerts.heads["reason"]
    is_rejected = np.isin(reasons, REJECTIONS) & (alerts.object_ids != b"")
    passed = np.flatnonzero((reasons == Reason.NONE) | is_rejected)
    targets = partitions_of(alerts.object_ids[passed].tolist(), partitions)
    for partition in np.unique(targets).tolist():
        own = _without_unused_points(alerts.take(passed[targets == partition]))
        for message in formats.pack_alerts(own):
            writer.produce(topic, message, partition=partition)


def _without_unused_points(alerts: Alerts) -> Alerts:
    """The merge takes nothing from a cut alert but its trigger."""
    heads, curves = alerts.heads, alerts.curves
    if not heads["reason"].any():
        return alerts
    owners = curves.owners
    used = (heads["reason"] == Reason.NONE)[owners] | (curves.points["mjd"] == heads["mjd"][owners])
    return alerts._replace(curves=curves.where(used))
