"""The full fault test: python -m tests.benchmarks.faults [SEED]. It starts three Apache Kafka servers.

The packets are real if SNBROKER_DATA is set. After a failure, the workers' and servers' logs are kept.
"""

import logging
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.kafka.deployment import Deployment
from tests.kafka.faults import FaultTrial
from tests.kafka.server import ThreeServers

OBJECTS = 500
OUTAGE_SECONDS = 60
FAULTS = Counter(
    kill=3,
    kill_restoring=1,
    freeze=2,
    add=1,
    remove=1,
    remove_restoring=1,
    rebalance_restoring=1,
    kill_server=2,
    kill_server_restoring=3,
    freeze_server=1,
    rolling_restart=1,
    outage=1,
)


def main(seed):
    faults, began = list(FAULTS.elements()), time.monotonic()
    random.Random(seed).shuffle(faults)
    folder = Path(tempfile.mkdtemp(prefix="snbroker-faults-"))
    logging.disable(logging.WARNING)  # the sender's, about servers that are down
    print(f"Logs are in {folder}")
    try:
        with ThreeServers(folder / "kafka") as cluster, Deployment(cluster.address, folder) as deployment:
            trial = FaultTrial(deployment, cluster, OBJECTS, seed, outage_seconds=OUTAGE_SECONDS)
            found = trial.run(
                faults, lambda name: print(f"{time.monotonic() - began:4.0f} s {name}", flush=True)
            )
            compacted = cluster.compacted(deployment.config.state)
    finally:
        for data in folder.glob("kafka/*/data"):
            shutil.rmtree(data)
    print(f"{trial.sent:,} messages in {len(faults)} nights and {time.monotonic() - began:.0f} s")
    print(f"{trial.caught_restoring} faults fell in a restore; {compacted} state partitions were compacted")
    print(f"Errors in the workers' logs: {dict(trial.errors)}")
    print(found)
    if failed := any(found.values()) or not compacted or not trial.caught_restoring:
        return failed
    shutil.rmtree(folder)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 0))
