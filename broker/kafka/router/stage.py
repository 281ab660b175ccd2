"""The first stage: decode, cut and hand on, at least once and with no state.

The order is what makes it safe: write, see every write acknowledged, and only then commit the input.
"""

import logging
import time
from operator import itemgetter

from confluent_kafka import Message

from broker.alerts import RegistryDown
from broker.config.deployment import Config
from broker.core.batch import Decoded, concatenate_alerts
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.streams import Writer
from broker.kafka.router.dispatch import decode, route
from broker.kafka.router.intake import Intake
from broker.kafka.router.journal import Origins
from broker.kafka.topics.dead_letters import dead_letter, write_dead_letter
from broker.kafka.topics.messages import Formats
from broker.kafka.topics.setup import Topics
from broker.monitor import Monitor
from broker.pipeline import Pipeline

log = logging.getLogger(__name__)

# A batch is what comes in LINGER_SECONDS, and the backlog that the server then tells of, within bounds.
# So a live stream waits little, and a backlog spreads the cost of a turn over many alerts.
LINGER_SECONDS = 0.02
BACKLOG_WAIT_SECONDS = 0.1
BATCH_MESSAGES = 16_384
BATCH_POINTS = 2**19
BATCH_SECONDS = 0.5
# Payloads are taken and decoded in smaller parts, so that their images are soon freed.
PART_BYTES = 4 * 2**20
REGISTRY_RETRY_SECONDS = 2.0


class Router:
    def __init__(
        self,
        intake: Intake,
        cluster: Cluster,
        config: Config,
        topics: Topics,
        pipeline: Pipeline,
        monitor: Monitor,
    ) -> None:
        self._intake, self._config, self._topics = intake, config, topics
        self._pipeline, self._monitor = pipeline, monitor
        self._writer, self._formats = Writer(cluster), Formats(pipeline.model.survey)
        self._part_messages = 64
        self._undecoded: list[Message] = []
        self._retry_at, self._origins = 0.0, Origins()

    def step(self) -> None:
        """Route one batch."""
        self._origins = Origins()
        parts = self._decode_batch()
        with self._monitor.stage("route"):
            if parts:
                alerts = concatenate_alerts([part.alerts for part in parts])
                for entry in self._origins.journal(alerts, self._intake.topic_ids):
                    self._writer.produce(self._config.journal, entry, partition=0)
                route(alerts, self._writer, self._formats, self._config.routed, self._topics.partitions)
            self._writer.flush()
        for part in parts:
            self._monitor.routed(part)
        if not self._undecoded:
            self._intake.commit()
        self._intake.watch()

    def _decode_batch(self) -> list[Decoded]:
        parts: list[Decoded] = []
        deadline = time.monotonic() + BATCH_SECONDS
        taken = self._take(parts, BATCH_MESSAGES, LINGER_SECONDS)
        left = taken and min(sum(self._intake.lags().values()), BATCH_MESSAGES - taken)
        while left and taken and not self._undecoded and time.monotonic() < deadline:
            if sum(len(part.alerts.curves.points) for part in parts) >= BATCH_POINTS:
                break
            # A small lag is not waited for, as it may be only the markers of transactions.
            taken = self._take(parts, left, BACKLOG_WAIT_SECONDS if left > self._part_messages else 0)
            left -= taken
        return parts

    def _take(self, parts: list[Decoded], most: int, seconds: float) -> int:
        """Add a part to the batch. Returns the number of messages that came."""
        with self._monitor.stage("fetch"):
            messages = self._intake.take(min(self._part_messages, most), seconds)
        self._undecoded += messages
        if self._undecoded and time.monotonic() >= self._retry_at:
            parts += self._decode_part()
        self._intake.hold(bool(self._undecoded))
        return len(messages)

    def _decode_part(self) -> list[Decoded]:
        """Nothing while the schema registry is down; the messages then wait."""
        messages = self._undecoded
        try:
            with self._monitor.stage("decode"):
                payloads, keys = list(map(Message.value, messages)), self._intake.keys.of(messages)
                published_ms = map(itemgetter(1), map(Message.timestamp, messages))
                decoded = decode(self._pipeline, payloads, published_ms, patient=True, keys=keys)
        except RegistryDown as error:
            log.warning("Alerts are held back: %s", error)
            self._monitor.fault("registry")
            self._retry_at = time.monotonic() + REGISTRY_RETRY_SECONDS
            return []
        for index, cause in decoded.unreadable:
            letter = dead_letter(messages[index], cause, keys[index] if keys else None)
            origin = {"topic": letter.topic, "partition": letter.partition, "offset": letter.offset}
            log.warning("Dead letter: %s", letter.cause, extra=origin)
            write_dead_letter(self._writer, self._config.dead_letters, letter, self._topics.dead_letter_bytes)
        if decoded.unreadable:
            self._writer.flush()
        self._origins.add(messages, decoded)
        self._undecoded = []
        self._part_messages = 1 + PART_BYTES * len(messages) // (1 + sum(map(len, messages)))
        return [decoded]
