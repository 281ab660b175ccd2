"""The full fault test: python -m tests.benchmarks.faults [SEED]. It starts its own Apache Kafka."""

import random
import sys
from collections import Counter

from tests.benchmarks.cluster import bench
from tests.kafka.faults import Trial

ALERTS = 200_000
FAULTS = Counter(
    kill=20,
    kill_restoring=3,
    freeze=4,
    restart_kafka=2,
    add=3,
    remove=3,
    remove_restoring=2,
    rebalance_restoring=2,
)


def main(seed):
    faults = list(FAULTS.elements())
    random.Random(seed).shuffle(faults)
    with bench(own_server=True) as on, on.deployment("spcc") as deployment:
        trial = Trial(deployment, on.server, ALERTS, seed)
        found = trial.run(faults)
        compacted = on.server.compacted(deployment.config.state)
    print(f"{ALERTS:,} alerts, with repeats and bad messages, under {dict(FAULTS)}")
    print(f"{trial.caught_restoring} faults fell in a restore; {compacted} state partitions were compacted")
    print(found)
    return any(found.values()) or not compacted or not trial.caught_restoring


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 0))
