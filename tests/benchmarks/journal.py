"""The journal's pace in a portal, and cost to a worker: python -m tests.benchmarks.journal [portal]"""

import sys
import threading
import time

import numpy as np

from broker.kafka.portal.child import portal_listener
from broker.kafka.portal.service import Portal
from broker.kafka.tools.replay import epoch_source
from broker.surveys import DES
from tests.benchmarks import workloads
from tests.benchmarks.cluster import bench, fill, in_batches
from tests.benchmarks.stream import cost

ROUNDS, SPCC_OBJECTS, ZTF_PACKETS = 3, 5000, 60_000


def compare(on, label, deployment, alerts):
    modules = ("broker.cli",), ("tests.kafka.weakened", "journal")
    rounds = [
        [cost(on, deployment, alerts, module=each).cpu_seconds for each in modules] for _ in range(ROUNDS)
    ]
    whole, without = map(min, zip(*rounds, strict=True))
    print(
        f"{label}: {whole * 1e6:.1f} µs of CPU an alert, {without * 1e6:.1f} without the journal", flush=True
    )


def catch_up(deployment):
    assert deployment.start("--exit-when-idle", 0).wait(600) == 0
    portal, began = Portal(deployment.config, threading.Event()), time.perf_counter()
    with portal_listener(deployment.config) as listener:
        portal.run(listener, lambda: True)
    records = portal.vitals.stored_records
    print(f"A portal stores {records:,} records: {records / (time.perf_counter() - began):,.0f} a second")


if __name__ == "__main__":
    with bench() as on:
        with on.deployment(workloads.scoring_everything("spcc", on.folder)) as deployment:
            source = epoch_source(workloads.spcc_curves().take(np.arange(SPCC_OBJECTS)), DES)
            fill(deployment, source.batches)
            catch_up(deployment)
            if "portal" in sys.argv:
                sys.exit()
            compare(on, "SPCC epochs", deployment, source.size)
        with on.deployment(workloads.scoring_everything("ztf", on.folder)) as deployment:
            deployment.settings["cuts"], deployment.settings["input"]["format"] = False, "ztf"
            fill(deployment, in_batches(workloads.ztf_packets(ZTF_PACKETS)))
            compare(on, "ZTF packets", deployment, ZTF_PACKETS)
