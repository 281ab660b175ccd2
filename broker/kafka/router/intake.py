"""The router's side of the input cluster: which topics are read, and how far they are committed."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from msgspec.structs import replace

from broker.config.deployment import Config
from broker.kafka.client.cluster import Cluster, TopicGone
from broker.kafka.client.connection import NoAnswer
from broker.kafka.client.lookout import Lookout
from broker.kafka.client.offsets import (
    LABEL,
    Place,
    as_partitions,
    fetched_ends,
    known_offsets,
    lags_of,
    place_of,
)
from broker.kafka.client.streams import OutOfRange, Writer, without_errors
from broker.kafka.router.bookmarks import Bookkeeper
from broker.kafka.router.keys import SchemaKeys
from broker.kafka.router.positions import InputTopics, all_places, find_input, unread
from broker.kafka.router.vanished import QUIET_MS, WATCHED_MS, Auditor, Sights, sights_after
from broker.kafka.topics.ledger import Bookmark, Ledger, read_ledger
from broker.kafka.topics.loss import refuse_loss
from broker.portal.dates import now_ms

log = logging.getLogger(__name__)

# Said of a topic that has gone or been closed to us. The next look at the topics decides what follows.
_TOPIC_ERRORS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_TOPIC_OR_PART)


class _Look(NamedTuple):
    topics: InputTopics
    seen_ms: int
    marks: dict[Place, Bookmark]  # ours, as they were just before, if their topics are still there
    sights: Sights


class Intake:
    """A member of the router's group. It writes nothing to its cluster but that group's offsets.

    The client goes on at the old offset in a topic that has been replaced. So each commit is labelled with
    the id that the topic was thought to have, and counts only for a topic of that id.
    """

    def __init__(
        self, source: Cluster, own: Cluster, config: Config, on_doubt: Callable[[], None] = lambda: None
    ) -> None:
        self._source, self._own, self._config = source, own, config
        self._consumer = source.consumer(
            {"partition.assignment.strategy": "roundrobin", "on_commit": self._on_commit},
        )
        self.keys = SchemaKeys(lambda: source, config.input)
        writer = Writer(own)
        self._books = Bookkeeper(writer, config)
        self._auditor = Auditor(source, own, writer, config, on_doubt)
        self._lookout: Lookout[_Look] | None = None
        self._subscribed: InputTopics | None = None
        self._seen_ms = 0
        self._last_look = _Look({}, 0, {}, {})
        self._audit_due = False
        self._kept_at_start: dict[Place, range] = {}
        self._committed: dict[Place, int] = {}
        self._held = self._closing = False
        self.topic_ids: dict[str, str] = {}  # of the topics that have been assigned to us
        self.active_at = time.monotonic()

    def join(self, accept_loss: bool = False) -> None:
        look = self._look(self._source)
        if accept_loss:
            self._auditor.accept_loss(self._ledger(), look.topics)
            places = all_places(look.topics)
            oldest, ends = self._source.oldest(places), self._source.ends(places)
            self._kept_at_start = {place: range(oldest[place], ends[place] + 1) for place in places}
        self._follow(look)
        self._lookout = Lookout(self._source, self._look)

    def take(self, most: int, seconds: float) -> list[Message]:
        with self._source.explained():
            self._source.raise_if_refused()
            messages = self._consumer.consume(most, seconds)
            if any(map(Message.error, messages)):
                for report in filter(Message.error, messages):
                    self._on_error(report)
                messages = [message for message in messages if not message.error()]
        if messages:
            self.active_at = time.monotonic()
        return messages

    def hold(self, held: bool) -> None:
        """Stop or resume fetching, while staying in the group."""
        if held or self._held:
            (self._consumer.pause if held else self._consumer.resume)(self._consumer.assignment())
        self._held = held

    def positions(self) -> dict[Place, int]:
        """For each of our partitions, the offset after the last message taken."""
        marked = {place: mark.offset for place, mark in self._books.marks.items()}
        return marked | known_offsets(self._consumer.position(as_partitions(marked)))

    def commit(self) -> None:
        """Mark all that has been taken as done with, without waiting.

        The offsets are named here and now: left to the client, they would be read later, after further takes.
        """
        positions, marks = self.positions(), self._books.marks
        moved = {place: offset for place, offset in positions.items() if self._committed.get(place) != offset}
        if moved:
            labelled = [
                TopicPartition(*at, offset, LABEL + marks[at].topic_id) for at, offset in moved.items()
            ]
            self._consumer.commit(offsets=labelled, asynchronous=True)
            self._books.advance(moved, fetched_ends(self._consumer, moved))
        self._committed = positions

    def watch(self) -> None:
        """Follow the topics that come and go. Raises BrokerError if unread alerts went with one."""
        if look := self._lookout and self._lookout.news():
            with self._source.explained():
                self._follow(look)
        if self._books.is_due:
            self._books.save()

    def lags(self) -> dict[Place, int]:
        return lags_of(self._consumer, self.positions())

    def is_done(self) -> bool:
        """Whether the whole group has committed every message, and no vanished topic awaits its audit."""
        with self._source.explained():
            self._follow(self._look(self._source))
        return not self._auditor.is_waiting and not self.backlog()

    def backlog(self) -> int:
        """The messages that the whole group has still to commit. Raises BrokerError if any are gone."""
        with self._source.explained():
            return sum(map(len, self._unread(None, self._ledger())[0].values()))

    def finish(self) -> None:
        """Leave word of exactly how far each partition is committed."""
        self._books.advance({}, fetched_ends(self._consumer, self._books.marks))
        self._books.release("stopped")

    def close(self) -> None:
        self._closing = True
        if self._lookout:
            self._lookout.close()
        self._consumer.close()

    def _ledger(self) -> Ledger:
        return read_ledger(self._own, self._config.ledger)

    def _look(self, source: Cluster) -> _Look:
        """For any thread. The ids are asked last, so that they vouch for all that was known before."""
        marks, last, asked_ms, ends = self._books.marks, self._last_look, now_ms(), {}
        with suppress(NoAnswer, TopicGone, KafkaException):
            ends = source.impatient().ends(all_places(last.topics))
        topics = find_input(source, self._config.input)
        vouched = {
            place: replace(mark, end=max(mark.end, ends.get(place, 0)))
            for place, mark in marks.items()
            if mark.topic in topics and topics[mark.topic].id == mark.topic_id
        }
        sights = sights_after(last.sights, last.topics, ends, asked_ms, topics)
        self._last_look = look = _Look(topics, now_ms(), vouched, sights)
        return look

    def _follow(self, look: _Look) -> None:
        if look.seen_ms < self._seen_ms:
            return
        changed, was_away = look.topics != self._subscribed, look.seen_ms - self._seen_ms > WATCHED_MS
        if changed or was_away or self._audit_due or self._auditor.is_waiting:
            self._audit_due = False
            self._auditor.audit(look.topics, look.seen_ms, look.sights)
        self._seen_ms = look.seen_ms
        self._books.confirm(look.marks, look.seen_ms)
        if changed:
            self._subscribe(look.topics)

    def _subscribe(self, topics: InputTopics) -> None:
        """The group then deals out all partitions afresh, even if only an id has changed."""
        wanted = self._config.input
        awaited = [name for name in wanted.names if name not in topics] if topics else wanted.subscription
        if awaited:
            log.warning(
                "Waiting for input topics that do not exist or may not be read: %s", ", ".join(awaited)
            )
        if topics:
            self._consumer.subscribe(list(topics), self._on_assign, self._on_revoke, self._on_lost)
        else:
            self._consumer.unsubscribe()
        self._subscribed = topics

    def _unread(
        self, places: list[Place] | None, ledger: Ledger
    ) -> tuple[dict[Place, range], dict[Place, str]]:
        """Of these partitions or of all, with their topics' ids. A topic may be deleted at any moment."""
        while True:
            topics = find_input(self._source, self._config.input)
            ids = {at: topics[at[0]].id for at in all_places(topics) if places is None or at in places}
            with suppress(TopicGone):
                since_ms = self._config.input.since_ms
                return unread(self._source, self._consumer, ids, ledger, since_ms, self._accepts), ids

    def _accepts(self, place: Place, offset: int) -> bool:
        return place in self._kept_at_start and offset not in self._kept_at_start[place]

    def _on_error(self, report: Message) -> None:
        if (error := report.error()) and error.code() in _TOPIC_ERRORS:
            return
        try:
            without_errors(self._source, [report])
        except OutOfRange as failure:
            look = self._look(self._source)
            if place_of(report) in look.marks:
                refuse_loss(f"{failure}: alerts were deleted before they were read")
            self._subscribe(look.topics)

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if self._closing:  # a consumer that is closing answers no question
            return
        places, ledger = _places(partitions), self._ledger()
        spans, ids = self._unread(places, ledger)
        if len(spans) < len(places):
            self._subscribed = None  # so that the others are dealt out again if they come back
        self.topic_ids |= {topic: topic_id for (topic, _), topic_id in ids.items()}
        self._books.take_over(spans, ids, self._growing(spans), ledger)
        self._committed = {}
        assigned = as_partitions({place: span.start for place, span in spans.items()})
        consumer.assign(assigned)
        consumer.resume(assigned)  # a pause outlives an assignment
        self.active_at = time.monotonic()

    def _growing(self, spans: dict[Place, range]) -> set[Place]:
        try:
            recent = self._source.offsets_at(spans, now_ms() - QUIET_MS)
        except TopicGone:
            return set(spans)
        return {place for place, span in spans.items() if recent[place] < span.stop}

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """What has been taken is about to be routed, unless it is held back or the worker is failing."""
        if not self._closing:
            taken = {} if self._held else self.positions()
            self._books.advance(taken, fetched_ends(consumer, self._books.marks))
            self._books.release("released")
            self._audit_due = True

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._books.marks = {}  # another worker may have read on

    def _on_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        if error or any(each.error for each in partitions):
            self._committed = {}


def _places(partitions: Iterable[TopicPartition]) -> list[Place]:
    return [(each.topic, each.partition) for each in partitions]
