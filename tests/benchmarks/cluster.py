"""Apache Kafka for the benchmarks, and what a worker costs on it. Linux only, as it reads /proc."""

import os
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from broker.kafka.client.offsets import as_partitions, places_of
from broker.kafka.tools.replay import Batch, send
from tests.kafka.deployment import Deployment, WorkerProcess, eventually
from tests.kafka.server import LocalKafka

LONG_SECONDS = 1800
PARTITIONS = 12  # the default


class Bench(NamedTuple):
    address: str
    folder: Path
    server: LocalKafka | None

    def deployment(self, model):
        return Deployment(self.address, self.folder, str(model), PARTITIONS)

    def kafka_cpu_seconds(self):
        return cpu_seconds(self.server.process.pid) if self.server else float("nan")


@contextmanager
def bench(own_server=False):
    """On the cluster in SNBROKER_KAFKA, or else on one started as run-local starts it."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if os.environ.get("SNBROKER_KAFKA") and not own_server:
            yield Bench(os.environ["SNBROKER_KAFKA"], folder, None)
        else:
            server = stack.enter_context(LocalKafka(folder / "kafka", java_options=""))
            yield Bench(server.address, folder, server)


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mb(pid, field="VmRSS"):
    """Resident now, or with VmHWM at its peak, in millions of bytes."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def fill(deployment, batches):
    deployment.create_input()
    for batch in batches:
        send(deployment.writer, deployment.input, batch)


def in_batches(values, keys=None):
    return (Batch(values, keys).span(start, start + 200) for start in range(0, len(values), 200))


def read_once(cluster, topic):
    """Brings a backlog into the server's memory, where a live stream is.

    On a virtual machine, whoever first reads what has gone to disk can pay more for that than for its work.
    """
    ends = cluster.ends(places_of(topic, PARTITIONS))
    with closing(cluster.consumer({})) as consumer:
        consumer.assign(as_partitions(dict.fromkeys(ends, 0)))
        left = sum(ends.values())
        while left:
            left -= len(consumer.consume(min(left, 200), 1))


def alerts_done(workers, outcome=""):
    return int(sum(worker.metric(f"snbroker_alerts_total{outcome}") for worker in workers))


class Cost(NamedTuple):
    """Per alert, but for the memory."""

    cpu_seconds: float
    wall_seconds: float
    kafka_cpu_seconds: float
    peak_mb: float

    def __str__(self):
        return (
            f"{self.cpu_seconds * 1e6:.1f} µs of CPU an alert (Kafka {self.kafka_cpu_seconds * 1e6:.1f} µs), "
            f"{1 / self.wall_seconds:,.0f} alerts/s, peak {self.peak_mb:,.0f} MB"
        )


def has_joined(worker):
    """From here on a worker routes, which is before it is ready."""
    return worker.events("Restoring") or worker.process.poll() is not None


def work_off(bench, workers, alerts, has_begun=WorkerProcess.ready):
    """The cost of a backlog, from when all the workers have begun until its last alert is committed."""

    def reading():
        cpu = sum(cpu_seconds(worker.process.pid) for worker in workers)
        return cpu, time.monotonic(), bench.kafka_cpu_seconds()

    eventually(lambda: all(map(has_begun, workers)), LONG_SECONDS, every=0.01)
    before, early = reading(), alerts_done(workers)
    done, began = early, time.monotonic()
    while done < alerts:  # each question costs a worker some milliseconds, so few are asked
        elapsed = time.monotonic() - began
        assert elapsed < LONG_SECONDS
        time.sleep(min(max(elapsed * (alerts - done) / (1 + done - early) / 2, 0.1), 1))
        done = alerts_done(workers)
    spent = [(end - start) / (alerts - early) for start, end in zip(before, reading(), strict=True)]
    return Cost(*spent, max(memory_mb(worker.process.pid, "VmHWM") for worker in workers))
