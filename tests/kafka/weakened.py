"""`snbroker` with a part of its guarantee taken out, to show what that part does and costs.

python -m tests.kafka.weakened transaction,snapshots run --config FILE
"""

import sys
import time

from broker.cli import main
from broker.kafka.client.offsets import as_partitions
from broker.kafka.router.journal import Origins
from broker.kafka.scorer import partition, restore
from broker.kafka.scorer import stage as scorer
from broker.kafka.scorer.transactions import TransactionEnd, Transactions

COMMIT_SECONDS = 5.0  # the Kafka clients' default


class AtLeastOnce(Transactions):
    """Writes the same messages plainly, and commits the offsets now and then."""

    def __init__(self, cluster, group, config, monitor):
        self._cluster, self._group, self._config = cluster, group, config
        self._producer = cluster.producer({})
        self._commit_at = 0.0
        self._positions = {}

    def publish(self, partitions):
        for number, each in partitions.items():
            self._write(number, each.outbox)
            self._positions[self._config.routed, number] = each.position
        self._producer.flush()
        return TransactionEnd.COMMITTED

    def poll(self):
        if time.monotonic() > self._commit_at:
            owned = {(each.topic, each.partition) for each in self._group.assignment()}
            self._positions = {place: self._positions[place] for place in owned & self._positions.keys()}
            if self._positions:
                self._group.commit(offsets=as_partitions(self._positions), asynchronous=True)
            self._commit_at = time.monotonic() + COMMIT_SECONDS


def without_transaction():
    scorer.Transactions = AtLeastOnce


def without_snapshots():
    partition.Partition.advance_round = lambda *_: 0


def without_restore():
    """Carries on from the committed offset, with no light curves."""
    load = restore.Restorer.load

    def load_nothing(self, number):
        loaded = yield from load(self, number)
        loaded.store.forget(list(loaded.store.snapshots))
        loaded.next_offset = loaded.position
        return loaded

    restore.Restorer.load = load_nothing


def without_journal():
    scorer.CurveWatch = scorer.journal_of = Origins.journal = lambda *_: []


if __name__ == "__main__":
    parts = {
        "transaction": without_transaction,
        "snapshots": without_snapshots,
        "restore": without_restore,
        "journal": without_journal,
    }
    for name in sys.argv.pop(1).split(","):
        parts[name]()
    main()
