"""Clients of one Kafka cluster, and what is done when it is down or says no.

Two kinds of admin call can abort librdkafka 2.16. Those sent to a group's coordinator, such as
`describe_consumer_groups` (its issue 4605), are never made. `list_offsets` and `delete_records` look up their
leaders on the calling thread, and corrupt memory if a timeout or new metadata wakes the client's own thread
meanwhile. So offsets are asked through a consumer, whose look-up shares nothing with that thread, and
records are deleted only when the leaders are known.
"""

import logging
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from copy import copy
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    ConsumerGroupState,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclOperation,
    AdminClient,
    ClusterMetadata,
    ConfigResource,
    ResourceType,
)

from broker.config.properties import redact
from broker.errors import BrokerError, InputError
from broker.kafka.client.errors import is_passing, is_refusal, way_out
from broker.kafka.client.offsets import LABEL, Place, known_offsets

log = logging.getLogger(__name__)

T = TypeVar("T")
Client = TypeVar("Client", Consumer, Producer)

# Called again and again during a wait, with its length so far and its cause. It raises to end the wait.
OnWait = Callable[[float, str], None]

CALL_SECONDS = 3.0  # one try of a blocking call
PATIENCE_SECONDS = 15.0
SESSION_MS = 10_000
MAX_MESSAGE_BYTES = 32 * 2**20

_DEFAULTS = {
    "client.id": "snbroker",
    "log_level": 2,  # errors come through the callback
    "reconnect.backoff.max.ms": 2000,
    "retry.backoff.ms": 10,
    "socket.keepalive.enable": True,
}
_CONSUMER_DEFAULTS = {
    "fetch.queue.backoff.ms": 10,  # the client's 1000 stalls a fast consumer
    "fetch.wait.max.ms": 100,
    "fetch.max.bytes": 64 * 2**20,  # 1 MB for every partition: with less, the first ones starve the rest
    "queued.max.messages.kbytes": 32_768,
    "queued.min.messages": 32_768,
    "session.timeout.ms": SESSION_MS,
    "heartbeat.interval.ms": 500,
    "topic.metadata.refresh.interval.ms": 5000,
}
_CONSUMER = {
    "enable.auto.commit": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
}
_PRODUCER_DEFAULTS = {"linger.ms": 50, "batch.num.messages": 100_000}
# Every writer flushes after each batch, which is what bounds the queue.
_PRODUCER = {
    "enable.idempotence": True,
    "allow.auto.create.topics": False,
    "message.max.bytes": MAX_MESSAGE_BYTES,
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": 2**31 - 1,
}

_USUAL_PROPERTIES = (
    "bootstrap.servers", "client.id", "compression.type", "group.id", "sasl.mechanism", "sasl.password",
    "sasl.username", "security.protocol", "session.timeout.ms", "ssl.ca.location", "ssl.certificate.location",
    "ssl.key.location", "ssl.key.password", "transaction.timeout.ms",
)  # fmt: skip


class TopicGone(BrokerError):
    """A topic was deleted while it was being asked about."""


class NoAnswer(Exception):
    """An impatient call would have had to wait."""


class TopicFacts(NamedTuple):
    id: str  # another for each topic of the same name; empty if the cluster has no ids
    partitions: int
    readable: bool


def give_up(seconds: float, why: str) -> None:
    """How a command waits. A worker waits without end."""
    if seconds > PATIENCE_SECONDS:
        raise BrokerError(f"Gave up after {PATIENCE_SECONDS:.0f} s of {why}")


def _never_wait(seconds: float, why: str) -> None:
    raise NoAnswer(why)


def _not_yet(why: str) -> KafkaException:
    return KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE, why))


class Cluster:
    """Each blocking method waits out an outage for as long as `on_wait` lets it."""

    def __init__(
        self,
        properties: Mapping[str, str],
        on_wait: OnWait = give_up,
        on_trouble: Callable[[], None] = lambda: None,
    ) -> None:
        self._properties, self._on_wait, self._on_trouble = dict(properties), on_wait, on_trouble
        self.label = f"Kafka at {properties['bootstrap.servers']}"
        self._refusal: BrokerError | None = None
        self._trouble, self._quiet_until, self._has_answered = "", 0.0, False
        self._client_log = logging.Logger("librdkafka", logging.DEBUG)  # silent unless `debug` is set
        self._client_log.parent = log
        self._client_log.addFilter(self._redact_record)
        self.admin: AdminClient = self._client(AdminClient, {}, {})
        self._askers: deque[Consumer] = deque()  # idle ones, as a consumer serves one thread at a time

    def impatient(self) -> "Cluster":
        """The same cluster for another thread. Its calls try once, and raise NoAnswer."""
        other = copy(self)
        other._on_wait = _never_wait
        return other

    def consumer(self, fixed: Mapping[str, Any]) -> Consumer:
        return self._connected(self._client(Consumer, _CONSUMER_DEFAULTS, {**_CONSUMER, **fixed}))

    def producer(self, fixed: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Producer:
        defaults = {**_PRODUCER_DEFAULTS, **(defaults or {})}
        return self._connected(self._client(Producer, defaults, {**_PRODUCER, **fixed}))

    def persist(self, call: Callable[[], T]) -> T:
        """Repeat the call until it gets an answer. Raises KafkaException if that is an error."""
        started = time.monotonic()
        while True:
            try:
                answer = call()
            except KafkaException as failure:
                error = failure.args[0]
                if not is_passing(error):
                    raise
                self.wait(started, error.str())
                time.sleep(0.05)
            else:
                self._trouble, self._has_answered = "", True
                return answer

    def wait(self, started: float, cause: str) -> None:
        """One turn of a wait that began at this monotonic time."""
        self.raise_if_refused()
        why = redact(f"waiting for {self.label}: {self._trouble or cause}", self._properties)
        hint = "" if self._has_answered else ". Are the address and `security.protocol` right?"
        self._on_wait(time.monotonic() - started, why + hint)

    def raise_if_refused(self) -> None:
        self.admin.poll(0)
        if self._refusal:
            raise self._refusal

    def note(self, error: KafkaError) -> None:
        """Take in an error that a client reports on the side, and that it will itself try to get over."""
        if is_refusal(error):
            self._refusal = self.explain(error)
        elif error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.warn(error)

    def warn(self, error: KafkaError) -> None:
        self._trouble = redact(error.str(), self._properties)
        if time.monotonic() >= self._quiet_until:  # in an outage each client reports many a second
            self._quiet_until = time.monotonic() + CALL_SECONDS
            self._on_trouble()
            log.warning("%s: %s", self.label, self._trouble)

    def explain(self, error: KafkaError) -> BrokerError:
        text = f"{self.label}: {error.str().rstrip('.')}. {way_out(error)}"
        return BrokerError(redact(text.rstrip(), self._properties))

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the client's exceptions into messages for the user."""
        try:
            yield
        except KafkaException as failure:
            raise self.explain(failure.args[0]) from None

    def metadata(self) -> ClusterMetadata:
        """The servers that are up, and every topic that we may see."""
        return self.persist(lambda: self.admin.list_topics(timeout=CALL_SECONDS))

    def partition_counts(self, expected: Iterable[str] = ()) -> dict[str, int]:
        """Of every topic that we may see.

        An expected topic is left out only if it stays away, since one server can lag behind the others.
        """
        expected, deadline = set(expected), time.monotonic() + CALL_SECONDS
        while True:
            topics = self.metadata().topics
            counts = {name: len(topic.partitions) for name, topic in topics.items() if topic.partitions}
            if expected <= counts.keys() or time.monotonic() > deadline:
                return counts
            time.sleep(0.1)

    def describe(self, wanted: Callable[[str], bool]) -> dict[str, TopicFacts]:
        """Those of the topics that we may see whose names are wanted."""

        def ask() -> dict[str, TopicFacts]:
            metadata = self.admin.list_topics(timeout=CALL_SECONDS)
            names = list(filter(wanted, metadata.topics))
            if not names or _is_embedded(metadata):
                return {name: TopicFacts("", len(metadata.topics[name].partitions), True) for name in names}
            answers = self.admin.describe_topics(
                TopicCollection(names), include_authorized_operations=True, request_timeout=CALL_SECONDS
            )
            if failure := next(filter(None, (answer.exception() for answer in answers.values())), None):
                raise _not_yet(str(failure))  # such as for a topic that has just gone
            return {name: _facts(answer.result()) for name, answer in answers.items()}

        return self.persist(ask)

    def hidden(self, names: list[str]) -> list[str]:
        """Those of these names that we may not even ask about, whether or not they are topics."""
        if not names or _is_embedded(self.metadata()):
            return []
        answers = self.admin.describe_topics(TopicCollection(names), request_timeout=CALL_SECONDS)
        errors = {
            name: failure.args[0] for name, answer in answers.items() if (failure := answer.exception())
        }
        return [name for name, error in errors.items() if is_refusal(error)]

    def settings(self, topic: str) -> dict[str, str]:
        """Those that the cluster reports, which on a managed one are not all."""
        resource, started = ConfigResource(ResourceType.TOPIC, topic), time.monotonic()

        def ask() -> dict[str, str]:
            answer = self.admin.describe_configs([resource], request_timeout=CALL_SECONDS)[resource]
            if answer.exception():
                self._raise_if_gone({topic}, started)
            return {key: entry.value for key, entry in answer.result().items() if entry.value is not None}

        return self.persist(ask)

    def oldest(self, places: Iterable[Place]) -> dict[Place, int]:
        return self._offsets(places, OFFSET_BEGINNING)

    def ends(self, places: Iterable[Place]) -> dict[Place, int]:
        """The offset after the last message, whether or not its transaction has finished."""
        return self._offsets(places, OFFSET_END)

    def offsets_at(self, places: Iterable[Place], time_ms: int) -> dict[Place, int]:
        ends = self.ends(places)
        found = self._offsets(ends, max(time_ms, 0))
        return {place: offset if offset >= 0 else ends[place] for place, offset in found.items()}

    def committed(
        self, consumer: Consumer, places: Iterable[Place], labels: Mapping[Place, str] = {}
    ) -> dict[Place, int]:
        """The offsets that the consumer's group has, once no open transaction can change them.

        One that was committed with another label than that given is left out.
        """
        asked = [TopicPartition(*place) for place in places]

        def ask() -> list[TopicPartition]:
            try:
                answers = consumer.committed(asked, CALL_SECONDS)
            except KafkaException:
                self.require_group()  # a refused group only looks like one that does not answer
                raise
            for answer in answers:
                if answer.error:
                    raise KafkaException(answer.error)
            return [each for each in answers if _fits(each, labels.get((each.topic, each.partition)))]

        return known_offsets(self.persist(ask)) if asked else {}

    def require_group(self) -> None:
        """Return once our group's coordinator answers. Only a consumer that is polled hears of a refusal."""
        with closing(self.consumer({})) as consumer:

            def ask() -> None:
                for report in consumer.consume(100, 0):
                    if error := report.error():
                        self.note(error)
                consumer.committed([TopicPartition("any", 0)], CALL_SECONDS / 3)

            self.persist(ask)

    def has_members(self, group: str) -> bool:
        def ask() -> bool:
            answer = self.admin.list_consumer_groups(request_timeout=CALL_SECONDS).result()
            states = [each.state for each in answer.valid if each.group_id == group]
            if answer.errors and not states:  # the server that has the group may be the one that failed
                raise _not_yet(str(answer.errors[0]))
            return any(state not in (ConsumerGroupState.EMPTY, ConsumerGroupState.DEAD) for state in states)

        return self.persist(ask)

    def have_leaders(self, places: Iterable[Place], client: Consumer | None = None) -> bool:
        """Whether an admin call about these partitions is safe now. Asking also updates the client."""
        metadata = (self.admin if client is None else client).list_topics(timeout=CALL_SECONDS)
        for topic, number in places:
            partitions = metadata.topics[topic].partitions if topic in metadata.topics else {}
            if number not in partitions or partitions[number].leader not in metadata.brokers:
                return False
        return True

    def _offsets(self, places: Iterable[Place], when: int) -> dict[Place, int]:
        """At a time in milliseconds. In its place Kafka takes OFFSET_BEGINNING and OFFSET_END too."""
        places, started = list(places), time.monotonic()

        def ask() -> dict[Place, int]:
            with self._asker() as consumer:
                if not self.have_leaders(places, consumer):
                    self._raise_if_gone({topic for topic, _ in places}, started)
                    raise _not_yet("a partition has no leader")
                answers = consumer.offsets_for_times(
                    [TopicPartition(*at, when) for at in places], CALL_SECONDS
                )
            for answer in answers:
                if answer.error:
                    raise KafkaException(answer.error)
                if answer.offset < 0 and when < 0:  # the question is left in the place of a missing answer
                    raise _not_yet("a partition's leader does not answer")
            return {(answer.topic, answer.partition): answer.offset for answer in answers}

        return self.persist(ask) if places else {}

    @contextmanager
    def _asker(self) -> Iterator[Consumer]:
        """A consumer that reads nothing, and never joins its group."""
        try:
            consumer = self._askers.pop()
        except IndexError:
            consumer = self._client(Consumer, {}, _CONSUMER | {"isolation.level": "read_uncommitted"})
        try:
            consumer.consume(1000, 0)  # its reports would pile up
            yield consumer
        finally:
            self._askers.append(consumer)

    def _raise_if_gone(self, topics: set[str], started: float) -> None:
        lasting = time.monotonic() - started > CALL_SECONDS
        if lasting and (gone := topics - self.admin.list_topics(timeout=CALL_SECONDS).topics.keys()):
            raise TopicGone(f"The topic {min(gone)} has been deleted from {self.label}.")

    def _client(self, kind: Callable[..., T], defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> T:
        callbacks = {"error_cb": self.note, "logger": self._client_log}
        try:
            return kind({**_DEFAULTS, **defaults, **self._properties, **fixed, **callbacks})
        except (KafkaException, TypeError, ValueError) as failure:
            text = failure.args[0].str() if isinstance(failure, KafkaException) else str(failure)
            if unknown := re.search('No such configuration property: "(.*)"', text):
                nearest = get_close_matches(unknown[1], _USUAL_PROPERTIES, n=1)
                text += f". Did you mean {nearest[0]!r}?" if nearest else ""
            raise InputError(redact(f"{self.label}: {text}", self._properties)) from None

    def _connected(self, client: Client) -> Client:
        """Left to itself, a new client takes a second to find its first topic."""
        self.persist(lambda: client.list_topics(timeout=CALL_SECONDS))
        return client

    def _redact_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = redact(record.getMessage(), self._properties), None
        return True


def _is_embedded(metadata: ClusterMetadata) -> bool:
    """The client's own cluster, which the demo uses, describes no topics."""
    return (metadata.cluster_id or "").startswith("mockCluster")


def _fits(committed: TopicPartition, label: str | None) -> bool:
    return not (label and (committed.metadata or "").startswith(LABEL)) or committed.metadata == LABEL + label


def _facts(description: Any) -> TopicFacts:
    uuid, rights = description.topic_id, description.authorized_operations
    has_id = uuid.get_most_significant_bits() or uuid.get_least_significant_bits()
    readable = rights is None or not {AclOperation.READ, AclOperation.ALL}.isdisjoint(rights)
    return TopicFacts(str(uuid) if has_id else "", len(description.partitions), readable)
