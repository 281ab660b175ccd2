"""Publishing outboxes and their offsets, all or nothing."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from itertools import repeat
from uuid import uuid4

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from broker.config.deployment import Config
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.connection import CALL_SECONDS
from broker.kafka.client.errors import is_refusal
from broker.kafka.client.offsets import as_partitions
from broker.kafka.scorer.partition import Outbox, Partition
from broker.monitor import Monitor

log = logging.getLogger(__name__)

# A killed worker's open transaction holds up every reader for this long.
TRANSACTION_TIMEOUT_MS = 10_000
STALLED_SECONDS = 3 * CALL_SECONDS
# With more than five requests of 1 MB waiting, the client's thread spins.
_QUEUED_SNAPSHOT_BYTES = 4_000_000


class _Stalled(Exception):
    """A call of the client has outlasted its own timeout."""


class TransactionEnd(Enum):
    COMMITTED = auto()
    ABORTED = auto()
    UNKNOWN = auto()


class Transactions:
    def __init__(self, cluster: Cluster, group: Consumer, config: Config, monitor: Monitor) -> None:
        self._cluster, self._group, self._config, self._monitor = cluster, group, config, monitor
        self._id = f"{config.name}.{uuid4().hex}"
        self._producer = connect(cluster, self._id)

    def publish(self, partitions: Mapping[int, Partition]) -> TransactionEnd:
        """One transaction with the partitions' outboxes and positions. Raises if Kafka refuses it for good.

        The group's metadata goes with the offsets: that is how Kafka fences a worker that has been replaced.
        """
        producer = self._producer
        positions = {(self._config.routed, number): each.position for number, each in partitions.items()}
        try:
            with self._monitor.stage("produce"):
                producer.begin_transaction()
                for number, partition in partitions.items():
                    self._write(number, partition.outbox)
            with self._monitor.stage("commit"):
                offsets, member = as_partitions(positions), self._group.consumer_group_metadata()
                if not self._group.memberid():  # Kafka would take offsets that name no member from anyone
                    raise KafkaException(KafkaError(KafkaError.UNKNOWN_MEMBER_ID))
                self._persist(lambda: producer.send_offsets_to_transaction(offsets, member, CALL_SECONDS))
                self._persist(lambda: producer.commit_transaction(CALL_SECONDS))
        except KafkaException as failure:
            error = failure.args[0]
            if is_refusal(error) or error.code() == KafkaError._UNKNOWN_TOPIC:
                raise
            self._monitor.fault("transaction")
            log.warning("A transaction failed and will be done again. %s", self._cluster.explain(error))
            return self._abort()
        except _Stalled:
            self._monitor.fault("transaction")
            log.warning("A transaction got no answer; starting again from what is committed")
            return self._replace_producer()
        return TransactionEnd.COMMITTED

    def poll(self) -> None:
        """Serve the client's reports. A fatal one will be met again by the next transaction."""
        try:
            self._producer.poll(0)
        except KafkaException as failure:
            self._cluster.note(failure.args[0])

    def _write(self, number: int, outbox: Outbox) -> None:
        produce = self._producer.produce
        for topic, keys, values, headers in outbox.messages:
            send = partial(produce, headers=list(headers)) if headers else produce
            deque(map(send, repeat(topic), values, keys), maxlen=0)
        for entry in outbox.journal:
            produce(self._config.journal, entry, partition=0)
        queued = 0
        for key, value in outbox.state_messages():
            produce(self._config.state, value, key, number)
            queued += len(value or key)
            if queued > _QUEUED_SNAPSHOT_BYTES:
                self._producer.flush(CALL_SECONDS)
                queued = 0

    def _abort(self) -> TransactionEnd:
        try:
            self._persist(partial(self._producer.abort_transaction, CALL_SECONDS))
        except (KafkaException, _Stalled):
            return self._replace_producer()
        return TransactionEnd.ABORTED

    def _replace_producer(self) -> TransactionEnd:
        """A new client of the same id makes Kafka fence the old one and settle what it left open."""
        self._producer = connect(self._cluster, self._id)
        return TransactionEnd.UNKNOWN

    def _persist(self, call: Callable[[], None]) -> None:
        self._cluster.persist(partial(_unless_stalled, call))


def _unless_stalled(call: Callable[[], None]) -> None:
    """When a coordinator goes away, librdkafka can ignore the call's timeout and block for ever (its
    issues 5456 and 5511). So the call is made on a thread that can be left behind."""
    answer: Future[None] = Future()

    def run() -> None:
        try:
            call()
            answer.set_result(None)
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        answer.result(STALLED_SECONDS)
    except TimeoutError:
        raise _Stalled from None


def connect(cluster: Cluster, transactional_id: str) -> Producer:
    while True:
        producer = cluster.producer(
            {"transactional.id": transactional_id}, {"transaction.timeout.ms": TRANSACTION_TIMEOUT_MS}
        )
        with suppress(_Stalled):
            cluster.persist(partial(_unless_stalled, partial(producer.init_transactions, CALL_SECONDS)))
            return producer
