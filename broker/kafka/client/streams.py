"""Reading partitions outside any group, and writing with every delivery checked."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing

from confluent_kafka import KafkaError, Message

from broker.errors import BrokerError
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.connection import CALL_SECONDS
from broker.kafka.client.offsets import Place, as_partitions, offset_of, place_of, places_of

_READ_MESSAGES = 4096
_READ_SECONDS = 0.02
# After one of these the client skips the messages that it could not unpack, or fetches them for ever.
_UNPACKING = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)


class OutOfRange(BrokerError):
    """An offset is not in its partition, or no longer."""


def without_errors(cluster: Cluster, messages: list[Message]) -> list[Message]:
    """The client hands over its errors among the messages. Raises OutOfRange, and notes the others."""
    if not any(map(Message.error, messages)):
        return messages
    for message in messages:
        error = message.error()
        if error and error.code() == KafkaError._AUTO_OFFSET_RESET:
            topic, partition = place_of(message)
            raise OutOfRange(f"Partition {partition} of {topic} no longer has the offset to be read next")
        if error and error.code() in _UNPACKING and message.topic():
            topic, partition = place_of(message)
            raise BrokerError(
                f"Messages in partition {partition} of {topic} cannot be unpacked: {error.str()}"
            )
        if error and error.code() != KafkaError._PARTITION_EOF:
            cluster.note(error)
    return [message for message in messages if not message.error()]


class PartitionReader:
    """Reads what has been committed to partitions."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._consumer = cluster.consumer({"enable.partition.eof": True, "fetch.wait.max.ms": 20})

    def read(self, starts: Mapping[Place, int], follow: bool = False) -> Iterator[list[Message]]:
        """Short batches, some empty, to the present end or, with `follow`, for ever.

        That end lies beyond any open transaction, which is waited for, since it can hide committed
        messages behind it. The last offset often holds a transaction's marker, so no message is awaited.
        """
        ends = {place: end for place, end in self._cluster.ends(starts).items() if end > starts[place]}
        self._consumer.assign(as_partitions(starts))
        heard = time.monotonic()
        while ends or follow:
            messages = self._consumer.consume(_READ_MESSAGES, _READ_SECONDS)
            for message in filter(Message.error, messages):
                at_end = message.error() == KafkaError._PARTITION_EOF
                if at_end and offset_of(message) >= ends.get(place_of(message), 0):
                    ends.pop(place_of(message), None)
            if messages or not ends:
                heard = time.monotonic()
            elif time.monotonic() - heard > CALL_SECONDS:
                self._cluster.wait(heard, "a transaction is still open, or a server is down")
            self._cluster.raise_if_refused()
            yield without_errors(self._cluster, messages)
        self._consumer.unassign()

    def close(self) -> None:
        self._consumer.close()


def read_topic(cluster: Cluster, topic: str) -> Iterator[Message]:
    """Every committed message that the topic has now; none if it does not exist."""
    places = places_of(topic, cluster.partition_counts().get(topic, 0))
    with closing(PartitionReader(cluster)) as reader:
        for messages in reader.read(cluster.oldest(places)):
            yield from messages


class Writer:
    """Writes in order and at least once. `produce` is the client's own, for speed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._failure: BrokerError | None = None
        self._producer = cluster.producer(
            {"message.timeout.ms": 0, "on_delivery": self._note, "delivery.report.only.error": True}
        )
        self.produce = self._producer.produce

    def flush(self) -> None:
        """Return once Kafka has everything written so far; raise if it refused any of it."""
        started = time.monotonic()
        while self._producer.flush(CALL_SECONDS) and not self._failure:
            self._cluster.wait(started, "messages are not yet acknowledged")
        if self._failure:
            raise self._failure

    def _note(self, error: KafkaError, message: Message) -> None:
        self._failure = BrokerError(f"Could not write to {message.topic()}. {self._cluster.explain(error)}")
