"""A question that is put to a cluster again and again, without holding up the worker's loop."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from confluent_kafka import KafkaException

from broker.kafka.client.cluster import Cluster
from broker.kafka.client.connection import NoAnswer

T = TypeVar("T")

LOOK_SECONDS = 2.0


class Lookout(Generic[T]):
    def __init__(self, cluster: Cluster, look: Callable[[Cluster], T]) -> None:
        self._cluster, self._look = cluster.impatient(), look
        self._answers: deque[T] = deque(maxlen=1)
        self._failure: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def news(self) -> T | None:
        """The latest answer, if it has not been given yet."""
        if self._failure:
            raise self._failure
        return self._answers.pop() if self._answers else None

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _watch(self) -> None:
        try:
            while not self._closing.wait(LOOK_SECONDS):
                with suppress(NoAnswer, KafkaException):
                    self._answers.append(self._look(self._cluster))
        except Exception as failure:
            self._failure = failure
