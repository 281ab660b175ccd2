"""Clients of one Kafka cluster, and what is done when it is down or says no."""

import logging
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from difflib import get_close_matches
from typing import Any, Self, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from broker.config.properties import redact
from broker.errors import BrokerError, InputError
from broker.kafka.client.errors import is_passing, is_refusal, way_out
from broker.kafka.client.settings import (
    CONSUMER,
    CONSUMER_DEFAULTS,
    DEFAULTS,
    PRODUCER,
    PRODUCER_DEFAULTS,
    USUAL_PROPERTIES,
)

log = logging.getLogger(__name__)

T = TypeVar("T")
Client = TypeVar("Client", Consumer, Producer)

# Called again and again during a wait, with its length so far and its cause. It raises to end the wait.
OnWait = Callable[[float, str], None]

CALL_SECONDS = 3.0  # one try of a blocking call
PATIENCE_SECONDS = 15.0


class NoAnswer(Exception):
    """An impatient call would have had to wait."""


def give_up(seconds: float, why: str) -> None:
    """How a command waits. A worker waits without end."""
    if seconds > PATIENCE_SECONDS:
        raise BrokerError(f"Gave up after {PATIENCE_SECONDS:.0f} s of {why}")


def _never_wait(seconds: float, why: str) -> None:
    raise NoAnswer(why)


class Connection:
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

    def impatient(self) -> Self:
        """The same cluster for another thread. Its calls try once, and raise NoAnswer."""
        other = copy(self)
        other._on_wait = _never_wait
        return other

    def consumer(self, fixed: Mapping[str, Any]) -> Consumer:
        return self._connected(self._client(Consumer, CONSUMER_DEFAULTS, {**CONSUMER, **fixed}))

    def producer(self, fixed: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Producer:
        defaults = {**PRODUCER_DEFAULTS, **(defaults or {})}
        return self._connected(self._client(Producer, defaults, {**PRODUCER, **fixed}))

    @contextmanager
    def asker(self) -> Iterator[Consumer]:
        """A consumer that reads nothing, and never joins its group."""
        try:
            consumer = self._askers.pop()
        except IndexError:
            consumer = self._client(Consumer, {}, CONSUMER | {"isolation.level": "read_uncommitted"})
        try:
            consumer.consume(1000, 0)  # its reports would pile up
            yield consumer
        finally:
            self._askers.append(consumer)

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

    def _client(self, kind: Callable[..., T], defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> T:
        callbacks = {"error_cb": self.note, "logger": self._client_log}
        try:
            return kind({**DEFAULTS, **defaults, **self._properties, **fixed, **callbacks})
        except (KafkaException, TypeError, ValueError) as failure:
            text = failure.args[0].str() if isinstance(failure, KafkaException) else str(failure)
            if unknown := re.search('No such configuration property: "(.*)"', text):
                nearest = get_close_matches(unknown[1], USUAL_PROPERTIES, n=1)
                text += f". Did you mean {nearest[0]!r}?" if nearest else ""
            raise InputError(redact(f"{self.label}: {text}", self._properties)) from None

    def _connected(self, client: Client) -> Client:
        """Left to itself, a new client takes a second to find its first topic."""
        self.persist(lambda: client.list_topics(timeout=CALL_SECONDS))
        return client

    def _redact_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = redact(record.getMessage(), self._properties), None
        return True
