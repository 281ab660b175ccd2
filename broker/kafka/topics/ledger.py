"""A small compacted topic with what a deployment must not forget, however long it is stopped."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Literal

import msgspec
from confluent_kafka import Message

from broker.errors import BrokerError, unknown_version
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.offsets import Place
from broker.kafka.client.streams import Writer, read_topic

LEDGER_FORMAT = 1


class _Entry(msgspec.Struct, frozen=True, kw_only=True):
    format: int = LEDGER_FORMAT

    @property
    def key(self) -> str:
        return str(self.__struct_config__.tag)


class TopicLayout(_Entry, frozen=True, tag="layout"):
    """What the first worker fixed for good."""

    survey: str
    bands: tuple[str, ...]
    partitions: int


class Bookmark(_Entry, frozen=True, tag="bookmark"):
    """How far an input partition has been read. Kafka forgets the group's own offset after an idle week,
    and with the topic."""

    topic: str
    partition: int
    offset: int
    topic_id: str = ""
    end: int = 0  # the furthest that the partition is known to have reached
    # Offset and end when the id was last checked. Later ones can be of a new topic of the same name.
    checked: tuple[int, int] = (0, 0)
    seen_ms: int = 0  # when that was
    grew_ms: int = 0  # when the end last moved
    reader: Literal["reading", "released", "stopped"] = "reading"  # while reading, the offset lags

    @property
    def place(self) -> Place:
        return self.topic, self.partition

    @property
    def key(self) -> str:
        return f"{self.topic}/{self.partition}/{self.topic_id}".rstrip("/")


class Watch(_Entry, frozen=True, tag="watch"):
    """When a worker last saw which input topics there were."""

    seen_ms: int


class Claim(_Entry, frozen=True, tag="claim"):
    """What the workers of this name read and write. One is written by each as it joins them."""

    wiring: dict[str, str]  # by configuration key
    outputs: tuple[str, ...]
    nonce: str

    @property
    def key(self) -> str:
        return f"claim/{blake2b(msgspec.json.encode(self.wiring, order='sorted'), digest_size=8).hexdigest()}"


Entry = TopicLayout | Bookmark | Watch | Claim


@dataclass
class Ledger:
    layout: TopicLayout | None = None
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)  # by key
    watch: Watch | None = None
    claims: list[Claim] = field(default_factory=list)  # oldest first

    def bookmark(self, place: Place, topic_id: str) -> Bookmark | None:
        """That of the topic with this id, or else one that names no id."""
        own, any_id = (Bookmark(*place, 0, each).key for each in (topic_id, ""))
        return self.bookmarks.get(own) or self.bookmarks.get(any_id)


def read_ledger(cluster: Cluster, topic: str) -> Ledger:
    return parse_ledger(read_topic(cluster, topic), topic)


def parse_ledger(messages: Iterable[Message], topic: str) -> Ledger:
    ledger, latest = Ledger(), dict[bytes | None, bytes | None]()
    for message in messages:
        latest.pop(message.key(), None)  # so that entries keep the order of their last writing
        latest[message.key()] = message.value()
    for entry in (_parse(value, topic) for value in latest.values() if value is not None):
        if isinstance(entry, TopicLayout):
            ledger.layout = entry
        elif isinstance(entry, Bookmark):
            ledger.bookmarks[entry.key] = entry
        elif isinstance(entry, Claim):
            ledger.claims.append(entry)
        else:
            ledger.watch = entry
    return ledger


def _parse(value: bytes, topic: str) -> Entry:
    try:
        if (version := msgspec.json.decode(value, type=_Entry).format) != LEDGER_FORMAT:
            raise unknown_version(f"message in {topic}", version)
        entry: Entry = msgspec.json.decode(value, type=Entry)
    except msgspec.DecodeError:
        raise BrokerError(
            f"Something other than snbroker writes to {topic}: choose another `name`."
        ) from None
    return entry


def write_ledger(writer: Writer, topic: str, entries: Iterable[Entry], removed: Iterable[Entry] = ()) -> None:
    for entry in entries:
        writer.produce(topic, msgspec.json.encode(entry), entry.key)
    for entry in removed:
        writer.produce(topic, None, entry.key)
    writer.flush()
