"""What a cluster is asked about its topics, offsets and groups.

Two kinds of admin call can abort librdkafka 2.16. Those sent to a group's coordinator, such as
`describe_consumer_groups` (its issue 4605), are never made. `list_offsets` and `delete_records` look up their
leaders on the calling thread, and corrupt memory if a timeout or new metadata wakes the client's own thread
meanwhile. So offsets are asked through a consumer, whose look-up shares nothing with that thread, and
records are deleted only when the leaders are known.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    ConsumerGroupState,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclOperation,
    ClusterMetadata,
    ConfigResource,
    ResourceType,
)

from broker.errors import BrokerError
from broker.kafka.client.connection import CALL_SECONDS, Connection
from broker.kafka.client.errors import is_refusal
from broker.kafka.client.offsets import LABEL, Place, known_offsets


class TopicGone(BrokerError):
    """A topic was deleted while it was being asked about."""


class TopicFacts(NamedTuple):
    id: str  # another for each topic of the same name; empty if the cluster has no ids
    partitions: int
    readable: bool


def _not_yet(why: str) -> KafkaException:
    return KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE, why))


class Cluster(Connection):
    """Each method waits out an outage for as long as `on_wait` lets it."""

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
            with self.asker() as consumer:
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

    def _raise_if_gone(self, topics: set[str], started: float) -> None:
        lasting = time.monotonic() - started > CALL_SECONDS
        if lasting and (gone := topics - self.admin.list_topics(timeout=CALL_SECONDS).topics.keys()):
            raise TopicGone(f"The topic {min(gone)} has been deleted from {self.label}.")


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
