"""Reading the journal into the archive. It joins no group, since its offset is in the archive."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, TypeVar

import sqlalchemy as sa
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from broker.config.deployment import Config
from broker.errors import BrokerError
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.connection import NoAnswer
from broker.kafka.client.lookout import Lookout
from broker.kafka.client.offsets import fetched_ends, offset_of
from broker.kafka.client.streams import OutOfRange, without_errors
from broker.kafka.portal.earlier import fill_in
from broker.portal.archive import writer
from broker.portal.archive.database import Database
from broker.portal.archive.pruning import prune
from broker.portal.archive.schema import PROGRESS
from broker.portal.archive.writer import Displaced, JournalMessage
from broker.portal.dates import now_ms
from broker.portal.vitals import Vitals

log = logging.getLogger(__name__)

T = TypeVar("T")

BATCH_BYTES = 40 * 2**20  # when far behind; a larger batch writes each page of an index less often
LINGER_SECONDS = 0.05
RETRY_SECONDS = 2.0
PROBE_SECONDS = 5.0  # an archive with nothing to store is still tried so often
PRUNE_SECONDS = 3600.0


class _Interrupted(Exception):
    """Start again from what the archive says, unless it is time to stop."""


class Follower:
    """`run` waits out every fault of Kafka and of the database, and shows them in the vitals."""

    def __init__(
        self,
        config: Config,
        database: Database,
        vitals: Vitals,
        stopping: threading.Event,
        on_open: Callable[[], None] = lambda: None,
    ) -> None:
        self._config, self._database, self._vitals = config, database, vitals
        self._stopping, self._on_open = stopping, on_open
        self._properties, self._place = config.own_properties(), (config.journal, 0)
        self._pruning: Iterator[None] = iter(())
        self._prune_at = 0.0
        self._goal: int | None = None
        self.is_finishing = False  # set from outside, to have `has_finished` set in turn
        self.has_finished = False  # all that the journal had then is stored
        self.advanced_at = time.monotonic()

    def run(self) -> None:
        while not self._stopping.is_set():
            self._vitals.health.beat("archive")
            try:
                self._open()
                cluster = Cluster(self._properties, self._on_wait)
                with cluster.explained(), closing(Lookout(cluster, self._look)) as lookout:
                    self._follow(cluster, lookout)
            except (_Interrupted, Displaced, OutOfRange):
                pass
            except BrokerError as error:
                self._vitals.kafka_problem = str(error)
                log.error("%s", error)
            self._stopping.wait(RETRY_SECONDS)

    def _open(self) -> None:
        self._attempt(self._database.prepare)
        self._attempt(self._on_open)
        self._vitals.health.waiting_for = None

    def _attempt(self, call: Callable[[], T]) -> T:
        """A problem stays in the vitals until something has been stored, as a full disk can still be read."""
        try:
            return call()
        except OutOfRange:
            raise
        except BrokerError as error:
            self._vitals.archive_problem = str(error)
            self._vitals.oldest_unstored_ms = self._vitals.oldest_unstored_ms or now_ms()
            log.error("%s", error)
            raise _Interrupted from None

    def _follow(self, cluster: Cluster, lookout: Lookout[str]) -> None:
        while not (found := cluster.describe(self._config.journal.__eq__)):
            self._vitals.kafka_problem = self._vitals.archive_problem = self._vitals.oldest_unstored_ms = None
            self.has_finished = self.is_finishing
            self._pause(0.2)
        topic_id, place = found[self._config.journal].id, self._place
        start, end = self._begin(cluster, topic_id)
        with closing(cluster.consumer({"enable.partition.eof": True})) as consumer:
            consumer.assign([TopicPartition(*place, start)])
            probe_at = time.monotonic() + (start < end) * PROBE_SECONDS
            while not self._stopping.is_set() and lookout.news() in (None, topic_id):
                self._vitals.health.beat("archive")
                if self.is_finishing and self._goal is None:
                    self._goal = cluster.ends([place])[place]
                messages, stop = self._read(cluster, consumer, start)
                if stop > start or time.monotonic() > probe_at:
                    self._store(consumer, topic_id, range(start, stop), messages)
                    start, probe_at = stop, time.monotonic() + PROBE_SECONDS
                self.has_finished = self._goal is not None and start >= self._goal
                self._attempt(self._prune)

    def _begin(self, cluster: Cluster, topic_id: str) -> tuple[int, int]:
        """The offset to read from, and the journal's end. The archive is asked first, as both move on."""
        progress, place = self._attempt(self._progress), self._place
        kept = range(cluster.oldest([place])[place], cluster.ends([place])[place])
        self._vitals.kafka_problem, stored = None, writer.reached(progress, topic_id)
        beyond = stored if stored is not None and stored > kept.stop else None

        def begin() -> int:
            if stored is None or stored < kept.start or beyond:
                for _ in fill_in(
                    cluster, self._config, self._database, progress.topic_id is None and not kept.start
                ):
                    self.advanced_at = time.monotonic()
                    self._pause(0)
            start = writer.begin(self._database, topic_id, kept, beyond)
            self._vitals.lost_ms = self._progress().lost_ms or 0
            return start

        return self._attempt(begin), kept.stop

    def _progress(self) -> sa.Row[Any]:
        with self._database.reading() as connection:
            return connection.execute(sa.select(PROGRESS)).one()

    def _read(self, cluster: Cluster, consumer: Consumer, start: int) -> tuple[list[JournalMessage], int]:
        """Committed messages, and the offset after them, which may lie beyond a transaction's marker."""
        messages, size, stop, deadline = [], 0, start, time.monotonic() + LINGER_SECONDS
        while size < BATCH_BYTES:
            batch = consumer.consume(16, LINGER_SECONDS)
            ends = [offset_of(each) for each in batch if each.error() == KafkaError._PARTITION_EOF]
            for message in without_errors(cluster, batch):
                messages.append(
                    JournalMessage(offset_of(message), message.timestamp()[1], message.value() or b"")
                )
                size += len(message)
            stop = max(stop, *ends, messages[-1].offset + 1 if messages else stop)
            if time.monotonic() > deadline and (ends or not batch):
                break
        cluster.raise_if_refused()
        return messages, stop

    def _store(self, consumer: Consumer, topic_id: str, span: range, messages: list[JournalMessage]) -> None:
        vitals = self._vitals
        if messages:
            vitals.oldest_unstored_ms = messages[0].published_ms

        def store() -> None:
            vitals.unstored_entries = max(fetched_ends(consumer, [self._place])[self._place] - span.start, 0)
            vitals.stored_records += writer.store(self._database, topic_id, span, messages)

        self._attempt(store)
        vitals.unstored_entries = max(vitals.unstored_entries - len(span), 0)
        vitals.oldest_unstored_ms = (
            messages[-1].published_ms if messages and vitals.unstored_entries else None
        )
        vitals.archive_problem = None
        if span:
            self.advanced_at = time.monotonic()

    def _prune(self) -> None:
        if time.monotonic() > self._prune_at:
            self._pruning = prune(self._database, self._config.archive.keep_days, now_ms())
            self._prune_at = time.monotonic() + PRUNE_SECONDS
        next(self._pruning, None)

    def _look(self, cluster: Cluster) -> str:
        """On another thread. Returns the journal's id, as the topic may be replaced under us."""
        config, vitals = self._config, self._vitals
        try:
            found = cluster.describe(config.journal.__eq__)
            vitals.kafka_problem = None
            if found and not found[config.journal].id:  # the demo's cluster can tell no more
                return ""
            vitals.has_workers = cluster.has_members(config.scorer_group)
            if found:
                retention_ms = int(cluster.settings(config.journal).get("retention.ms", -1))
                vitals.retention_seconds = retention_ms / 1000 if retention_ms > 0 else math.inf
        except (NoAnswer, KafkaException, BrokerError) as failure:
            vitals.kafka_problem, vitals.has_workers = _as_sentence(str(failure)), None
            raise NoAnswer from None
        return found[config.journal].id if found else "gone"

    def _pause(self, seconds: float) -> None:
        self._vitals.health.beat("archive")
        if self._stopping.wait(seconds):
            raise _Interrupted

    def _on_wait(self, seconds: float, why: str) -> None:
        self._vitals.kafka_problem = _as_sentence(why)
        self._pause(0)


def _as_sentence(why: str) -> str:
    return why[:1].upper() + why[1:]
