"""Letting Kafka free the routed messages that the snapshots now hold."""

import logging
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException

from broker.kafka.client.cluster import Cluster
from broker.kafka.client.connection import CALL_SECONDS
from broker.kafka.client.errors import is_passing
from broker.kafka.client.offsets import Place, as_partitions

log = logging.getLogger(__name__)

_RETRY_SECONDS = 30.0


class Trimmer:
    """Has one request under way at a time, and never waits for it."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self._allowed: dict[Place, int] = {}
        self._asked: dict[Place, int] = {}
        self._answers: dict[Any, Future[Any]] = {}
        self._retry_at = 0.0

    def allow(self, partition: int, checkpoint: int) -> None:
        self._allowed[self._topic, partition] = checkpoint

    def trim(self) -> None:
        if time.monotonic() < self._retry_at or not all(answer.done() for answer in self._answers.values()):
            return
        answers, self._answers = self._answers, {}
        if failure := next(filter(None, (answer.exception() for answer in answers.values())), None):
            self._asked, self._retry_at = {}, time.monotonic() + _RETRY_SECONDS
            if not is_passing(error := failure.args[0]):
                log.warning("Old routed messages could not be deleted. %s", self._cluster.explain(error))
        elif due := {place: at for place, at in self._allowed.items() if at > self._asked.get(place, 0)}:
            self._retry_at = time.monotonic() + CALL_SECONDS
            with suppress(KafkaException):
                if self._cluster.have_leaders(due):
                    self._answers = self._cluster.admin.delete_records(as_partitions(due))
                    self._asked, self._retry_at = self._asked | due, 0.0
