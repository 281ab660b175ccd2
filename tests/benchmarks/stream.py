"""`run` on Apache Kafka: python -m tests.benchmarks.stream [NAME]...

The names are ztf, fink, babamul, deep, epochs, latency, replay and guarantee.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import numpy as np
from confluent_kafka import Message, Producer

from broker import classify
from broker.alerts.native import encode_native
from broker.kafka.client.allocator import keep_freed_memory
from broker.kafka.client.offsets import places_of
from broker.kafka.client.streams import PartitionReader
from broker.kafka.tools.replay import Batch, epoch_source, paced
from broker.surveys import DES
from tests.benchmarks import workloads
from tests.benchmarks.baseline import Baseline
from tests.benchmarks.cluster import (
    PARTITIONS,
    alerts_done,
    bench,
    fill,
    has_joined,
    in_batches,
    read_once,
    work_off,
)
from tests.benchmarks.timing import print_ratio
from tests.kafka.deployment import eventually
from tests.kafka.sky import Audit, audit

PACKETS, BASELINE_PACKETS = 48 * 1356, 4 * 1356  # multiples, so that both sides get the same mix
DEEP_PACKETS, DEEP_BASELINE_PACKETS = 10_000, 300
RUBIN = {"format": "rubin", "schemas": str(workloads.RUBIN_SCHEMAS)}
BASELINE_OBJECTS = 1000
RUBIN_PEAK_RATE, LATENCY_SECONDS = 1333, 20
WARM_UP_SECONDS = 10  # left out, as the server's Java code is still being compiled


def baseline_seconds(on, baseline, values, keys=None):
    """CPU time an alert in a plain at-least-once loop, whose consumer has the settings of a worker's."""
    baseline.process(values[:100], keys and keys[:100])  # parses the schemas
    baseline.forget()
    with on.deployment("spcc") as deployment:
        fill(deployment, in_batches(values, keys))
        read_once(deployment.cluster, deployment.input)
        deployment.create_input(deployment.output)
        producer, done = Producer({"bootstrap.servers": on.address, "linger.ms": 50}), 0
        with closing(deployment.cluster.consumer({"auto.offset.reset": "earliest"})) as consumer:
            consumer.subscribe([deployment.input])
            began = time.process_time()
            while done < len(values):
                if messages := consumer.consume(1000, 0.1):
                    taken = list(map(Message.value, messages)), keys and list(map(Message.key, messages))
                    for record in baseline.process(*taken):
                        producer.produce(deployment.output, record)
                        done += 1
                    producer.flush()
                    consumer.commit()
            return (time.process_time() - began) / done


def cost(on, source, alerts, workers=1, module=("broker.cli",)):
    """Of classifying every alert of another deployment's input."""
    assert sum(source.cluster.ends(places_of(source.input, PARTITIONS)).values()) == alerts
    read_once(source.cluster, source.input)
    with on.deployment(source.settings["model"]) as deployment:
        shared = source.settings.keys() & {"input", "cuts", "checkpoint_seconds"}
        deployment.settings |= {key: source.settings[key] for key in shared}
        started = [deployment.start(module=module) for _ in range(workers)]
        spent = work_off(on, started, alerts, has_joined)
        assert alerts_done(started, '{reason="none"') == alerts
        return spent


def race(on, work, model, reading, theirs, values, keys=None):
    """Checkpoints are frequent, so that a run of a few seconds pays for its snapshots."""
    with on.deployment(workloads.scoring_everything(model, on.folder)) as deployment:
        deployment.settings |= {"cuts": False, "checkpoint_seconds": 1}
        deployment.settings["input"] |= reading
        fill(deployment, in_batches(values, keys))
        ours = cost(on, deployment, len(values))
    print_ratio(f"run on Kafka, {work}", theirs, ours.cpu_seconds)
    print(f"  one worker:   {ours}")


def ztf(on):
    theirs = baseline_seconds(on, Baseline("ztf", "gr", 9), workloads.ztf_packets(BASELINE_PACKETS))
    race(on, "ZTF packets", "ztf", {"format": "ztf"}, theirs, workloads.ztf_packets(PACKETS))


def fink(on):
    theirs = baseline_seconds(on, Baseline("ztf", "gr", 9), *workloads.fink_messages(BASELINE_PACKETS))
    reading = {"format": "ztf", "broker": "fink"}
    race(on, "Fink's stream", "ztf", reading, theirs, *workloads.fink_messages(PACKETS))


def babamul(on):
    theirs = baseline_seconds(on, Baseline("babamul", "gr", 9), *workloads.babamul_messages(BASELINE_PACKETS))
    reading = {"format": "ztf", "broker": "babamul"}
    race(on, "Babamul's stream", "ztf", reading, theirs, *workloads.babamul_messages(PACKETS))


def deep(on):
    """Real packets of 700 to 1,150 points. Each is of a new object, so all its points are new."""
    packets = workloads.rubin_packets(DEEP_PACKETS, "containers/fink_2026-03.avro")
    baseline = Baseline("rubin", "ugrizy", 10, workloads.RUBIN_SCHEMAS)
    theirs = baseline_seconds(on, baseline, packets[:DEEP_BASELINE_PACKETS])
    race(on, "Rubin packets of deep-drilling objects", "rubin", RUBIN, theirs, packets)


def replay(on):
    """All of SPCC with the shipped model, checked against `classify`."""
    with on.deployment("spcc") as deployment:
        curves = workloads.spcc_curves()
        source = epoch_source(curves, DES)
        fill(deployment, source.batches)
        worker = deployment.start()
        print(f"All {source.size:,} SPCC observations: {work_off(on, [worker], source.size, has_joined)}")
        assert worker.stop() == 0
        (stopped,) = worker.events("Stopped")
        records = map(msgspec.json.decode, map(Message.value, deployment.messages()))
        found = audit(records, curves, classify(workloads.SPCC, "spcc"))
        counts = {status: stopped[status] for status in ("classified", "skipped", "duplicate", "invalid")}
        print(f"  {counts}; {found}")
        assert found == Audit() and sum(counts.values()) == source.size


def epochs(on):
    curves = workloads.spcc_curves()
    sample = encode_native(workloads.sample_epochs(curves, BASELINE_OBJECTS), DES)
    theirs = baseline_seconds(on, Baseline("native", DES.bands), sample)
    with on.deployment(workloads.scoring_everything("spcc", on.folder)) as deployment:
        source = epoch_source(curves, DES)
        fill(deployment, source.batches)
        ours = cost(on, deployment, source.size)
    print_ratio("run on Kafka, SPCC epochs", theirs, ours.cpu_seconds)
    print(f"  one worker:   {ours}")


def guarantee(on):
    """Every SPCC epoch scored: exactly once, without the guarantee, and with two workers."""
    with on.deployment(workloads.scoring_everything("spcc", on.folder)) as deployment:
        source = epoch_source(workloads.spcc_curves(), DES)
        fill(deployment, source.batches)
        one = cost(on, deployment, source.size)
        print(f"SPCC epochs:\n  one worker:   {one}")
        plain = cost(on, deployment, source.size, module=("tests.kafka.weakened", "transaction,snapshots"))
        print(f"  no guarantee: {plain}")
        by_cpu, by_wall = 1 - plain.cpu_seconds / one.cpu_seconds, 1 - plain.wall_seconds / one.wall_seconds
        print(f"    the guarantee costs {by_wall:.0%} of the rate, and {by_cpu:.0%} by CPU time")
        two = cost(on, deployment, source.size, workers=2)
        print(f"  two workers:  {two}\n    CPU an alert {two.cpu_seconds / one.cpu_seconds - 1:+.0%}")


def latency(on):
    """Real Rubin packets at Rubin's peak rate, which is 150 MB/s for the one server."""
    count = RUBIN_PEAK_RATE * (WARM_UP_SECONDS + LATENCY_SECONDS)
    with on.deployment(workloads.scoring_everything("rubin", on.folder)) as deployment:
        deployment.settings |= {"cuts": False, "checkpoint_seconds": LATENCY_SECONDS / 2}
        deployment.settings["input"] |= RUBIN
        sent, seen = _timed_through(deployment, workloads.rubin_packets(count, "wire"))
    median, p99 = np.percentile((seen - sent)[RUBIN_PEAK_RATE * WARM_UP_SECONDS :], [50, 99]) * 1000
    print(f"Latency at {count / np.ptp(sent):,.0f} Rubin packets/s: median {median:.0f} ms, p99 {p99:.0f} ms")


def _timed_through(deployment, payloads):
    """When each alert was handed to the producer, and when a `read_committed` reader had its record."""
    alerts = deployment.config.load_pipeline().decode(payloads).alerts
    names = list(zip(alerts.object_ids.astype(str), alerts.heads["alert_id"].astype(str), strict=True))
    deployment.create_input()
    worker = deployment.start()
    eventually(lambda: worker.ready() and 'loop="router",partition' in worker.get("/metrics"))
    # A plain producer: an idempotent one spins while the server is behind, and takes a core from it.
    writer, sent, seen = Producer(deployment.settings["kafka"] | {"linger.ms": 2}), [], {}
    writer.list_topics(deployment.input)

    def send():
        for batch in paced([Batch(payloads)], RUBIN_PEAK_RATE):
            sent.extend([time.monotonic()] * len(batch.payloads))
            for payload in batch.payloads:
                writer.produce(deployment.input, payload)
            writer.poll(0)
        writer.flush()

    with ThreadPoolExecutor(1) as sender, closing(PartitionReader(deployment.cluster)) as reader:
        sending, deadline = sender.submit(send), time.monotonic() + 5 * LATENCY_SECONDS
        for messages in reader.read(dict.fromkeys(places_of(deployment.output, PARTITIONS), 0), follow=True):
            now, records = time.monotonic(), map(msgspec.json.decode, map(Message.value, messages))
            seen.update({(record["object_id"], record["alert_id"]): now for record in records})
            if len(seen) == len(names) or now > deadline:
                break
        sending.result()
    return np.array(sent), np.array([seen[name] for name in names])


def main(names=()):
    parts = {part.__name__: part for part in (ztf, fink, babamul, deep, epochs, latency, replay, guarantee)}
    keep_freed_memory()  # for the baseline, as a worker does
    with bench() as on:
        for name in names or parts:
            parts[name](on)


if __name__ == "__main__":
    main(sys.argv[1:])
