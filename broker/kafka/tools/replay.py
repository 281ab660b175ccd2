"""Files into the input topic, as a survey would send them."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broker.alerts.forms import Form, advice
from broker.alerts.native import encode_native
from broker.config.deployment import Config
from broker.core.photometry import Curves
from broker.errors import InputError
from broker.files import LightCurves, Progress, read_light_curves
from broker.files.packets import read_packets
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.streams import Writer
from broker.kafka.topics.creation import create_topics
from broker.kafka.topics.setup import input_topic
from broker.offline import sort_inputs
from broker.offline.request import reading_options
from broker.scoring.bundle import load_model
from broker.surveys import Survey

_BATCH_ALERTS = 32_768
_BATCH_BYTES = 16 * 2**20
_TICK_SECONDS = 0.01  # between sends at a set rate


class Batch(NamedTuple):
    payloads: list[bytes]
    keys: list[bytes] | None = None

    def span(self, start: int, stop: int) -> "Batch":
        return Batch(self.payloads[start:stop], self.keys and self.keys[start:stop])


class Feed(NamedTuple):
    batches: Iterable[Batch]
    size: int | None  # in alerts, if known


def epoch_source(light_curves: LightCurves, survey: Survey, batch_alerts: int = _BATCH_ALERTS) -> Feed:
    """An alert for each observation, in time order across objects. Keys keep an object's alerts in order."""
    object_ids, curves, facts = light_curves
    order = np.argsort(curves.points["mjd"], kind="stable")

    def batches() -> Iterator[Batch]:
        for start in range(0, len(order), batch_alerts):
            rows = order[start : start + batch_alerts]
            owners = np.searchsorted(curves.offsets, rows, side="right") - 1
            singles = Curves(np.arange(len(rows) + 1), curves.points.take(rows), curves.context.take(owners))
            alerts = LightCurves(object_ids[owners], singles, facts.clear()).epoch_alerts()
            yield Batch(encode_native(alerts, survey), alerts.object_ids.tolist())

    return Feed(batches(), len(order))


def packet_batches(paths: Iterable[Path]) -> Iterator[Batch]:
    payloads: list[bytes] = []
    size = 0
    for payload in read_packets(paths):
        payloads.append(payload)
        size += len(payload)
        if size >= _BATCH_BYTES or len(payloads) == _BATCH_ALERTS:
            yield Batch(payloads)
            payloads, size = [], 0
    yield Batch(payloads)


def open_source(
    paths: Iterable[Path],
    config: Config,
    metadata: Path | None = None,
    zero_point: float | None = None,
    ids_from_names: bool = False,
) -> Feed:
    inputs = sort_inputs(paths, metadata, zero_point, ids_from_names)
    if (found := inputs.format or "native") != config.input.format:
        held = f"{found} alerts" if inputs.format else "light curves, which are sent as native alerts"
        raise InputError(f"The input holds {held}, and `input.format` is {config.input.format}.")
    if inputs.format and (hint := advice(Form(found, inputs.broker), Form(found, config.input.broker))):
        raise InputError(f"The input holds {Form(found, inputs.broker)}{hint}.")
    if inputs.format and metadata:
        raise InputError("Alerts are sent as they are, so --metadata cannot add to them. Use `catalogues`.")
    if inputs.format:
        return Feed(packet_batches(inputs.paths), None)
    model = load_model(config.model)
    options = reading_options(model, config.applied_cuts)
    light_curves = read_light_curves(
        inputs.paths, model.survey, metadata, zero_point=zero_point, ids_from_names=ids_from_names, **options
    )
    return epoch_source(light_curves, model.survey)


def choose_topic(config: Config, asked: str | None) -> str:
    if asked and not config.input.reads(asked):
        raise InputError(f"`input.topics` does not take in {asked!r}, so no worker would read it.")
    if not asked and not config.input.names:
        raise InputError("`input.topics` is a pattern, so name a topic that fits it with --topic.")
    return asked or config.input.names[0]


def send(writer: Writer, topic: str, batch: Batch) -> None:
    deque(map(writer.produce, repeat(topic), batch.payloads, batch.keys or repeat(None)), maxlen=0)
    writer.flush()


def paced(batches: Iterable[Batch], rate: float) -> Iterator[Batch]:
    """At each tick, all that is due by then; so time lost to a slow cluster is made up."""
    began, sent = None, 0
    for batch in batches:
        began, start = began or time.monotonic(), 0
        while start < len(batch.payloads):
            due = int(min((time.monotonic() - began) * rate + 1 - sent, len(batch.payloads) - start))
            if due > 0:
                yield batch.span(start, start + due)
                start, sent = start + due, sent + due
            if start < len(batch.payloads):
                time.sleep(_TICK_SECONDS)


def replay(source: Feed, config: Config, topic: str, rate: float | None, progress: Progress) -> int:
    """Returns the number of alerts that Kafka has acknowledged, which is all of them."""
    cluster, sent = Cluster(config.input_properties()), 0
    with cluster.explained():
        create_topics(cluster, [input_topic(topic, large=config.input.format != "native")], config.new_topics)
        writer = Writer(cluster)
        for batch in paced(source.batches, rate) if rate else source.batches:
            send(writer, topic, batch)
            sent += len(batch.payloads)
            progress("Sending", sent, source.size or 0)
    return sent
