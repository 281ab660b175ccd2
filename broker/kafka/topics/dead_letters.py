"""Input messages that gave no alert, kept with their origin and cause."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Message

from broker.errors import unknown_version
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.offsets import offset_of, place_of
from broker.kafka.client.streams import Writer, read_topic
from broker.kafka.topics.messages import FORMAT
from broker.monitor.logs import printable

_MAX_CAUSE_CHARACTERS = 1000
_ROOM_FOR_HEADERS = 8192


class DeadLetter(NamedTuple):
    """The payload is the message's value, and the other fields are its headers, as text."""

    topic: str
    partition: int
    offset: int
    timestamp: int  # ms
    size: int  # of the input message, which is more than that of a payload that had to be cut
    cause: str
    payload: bytes
    input_key: bytes = b""  # the input message's key, which for Fink is its schema

    @property
    def key(self) -> str:
        """The same for a letter that is written again after a crash."""
        return f"{self.topic}/{self.partition}/{self.offset}/{self.timestamp}"

    @property
    def whole(self) -> bool:
        return len(self.payload) == self.size

    @property
    def facts(self) -> dict[str, str | int]:
        return {name: value for name, value in self._asdict().items() if name not in ("payload", "input_key")}

    def as_json(self) -> str:
        return json.dumps(self.facts)

    def as_line(self) -> str:
        return printable(
            f"{self.topic}[{self.partition}] offset {self.offset}, {self.size:,} bytes: {self.cause}"
        )

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.key.replace('/', '-')}.bin").write_bytes(self.payload)
        if self.input_key:
            (folder / f"{self.key.replace('/', '-')}.key").write_bytes(self.input_key)


def dead_letter(message: Message, cause: str, key: bytes | None = None) -> DeadLetter:
    payload, timestamp = message.value() or b"", message.timestamp()[1]
    cause = cause[:_MAX_CAUSE_CHARACTERS]
    return DeadLetter(
        *place_of(message), offset_of(message), timestamp, len(payload), cause, payload, key or b""
    )


def write_dead_letter(writer: Writer, topic: str, letter: DeadLetter, limit: int) -> None:
    """The payload is cut to fit the topic's limit, so that no message can hold up the stream."""
    key = letter.input_key if len(letter.input_key) < limit // 2 else b""
    fields = letter.facts | {"format": FORMAT}
    payload = letter.payload[: limit - _ROOM_FOR_HEADERS - len(key)]
    headers = {name: str(value).encode(errors="replace") for name, value in fields.items()}
    if key:
        headers["input_key"] = key
    writer.produce(topic, payload, letter.key, headers=list(headers.items()))


def read_dead_letters(cluster: Cluster, topic: str) -> Iterator[DeadLetter]:
    """Each letter once, without those that have been sent through. Two passes keep memory small."""
    latest = {
        message.key(): None if message.value() is None else offset_of(message)
        for message in read_topic(cluster, topic)
    }
    for message in read_topic(cluster, topic):
        if latest.get(message.key()) == offset_of(message):
            yield _parse(message)


def _parse(message: Message) -> DeadLetter:
    headers = dict(message.headers() or ())
    key = headers.pop("input_key", b"")
    text = {name: value.decode() for name, value in headers.items() if isinstance(value, bytes)}
    if (version := int(text.get("format", 0))) != FORMAT:
        raise unknown_version("dead letter", version)
    partition, offset, timestamp, size = (
        int(text[name]) for name in ("partition", "offset", "timestamp", "size")
    )
    return DeadLetter(
        text["topic"],
        partition,
        offset,
        timestamp,
        size,
        text["cause"],
        message.value() or b"",
        key if isinstance(key, bytes) else b"",
    )
