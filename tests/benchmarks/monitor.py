"""What monitoring costs a worker: reports per alert, a scrape, and the view that `plot` draws."""

import time

import numpy as np

from broker.core.batch import Decoded
from broker.plot.view import object_view
from broker.scoring.bundle import load_model
from tests.benchmarks.timing import best_cpu_seconds
from tests.monitor.workers import BareWorker, epochs, serving
from tests.synthetic import curves_of, supernova


def time_reports(worker, rng):
    for size in (1, 100, 1000, 10_000, 100_000):
        alerts = epochs("", supernova(rng, n_points=size, peak_njy=1e6))
        alerts = alerts._replace(object_ids=rng.integers(10**17, 10**18, size).astype("S18"))
        alerts.heads["published_ms"] = time.time() * 1000 - rng.uniform(0, 500, size)
        records = worker.pipeline.score(alerts)

        def report(alerts=alerts, records=records):
            for _ in range(20):
                worker.monitor.routed(Decoded(alerts, [], 0))
                worker.monitor.committed(records)

        seconds = best_cpu_seconds(report, rounds=5)[0] / 20
        print(
            f"Reports, batch of {size:>7,}: {seconds * 1e6:7.0f} µs, {seconds * 1e6 / size:7.3f} µs an alert"
        )


def time_requests(worker):
    with serving(worker):
        (seconds,) = best_cpu_seconds(lambda: worker.get("/metrics"), rounds=5)
        print(f"GET /metrics, client included: {seconds * 1e3:.1f} ms")


def time_views(model, rng):
    for size in (10, 100, 1000, 10_000):
        curve = curves_of(supernova(rng, n_points=size))
        (seconds,) = best_cpu_seconds(lambda curve=curve: object_view(model, "a", curve))
        print(f"View of {size:>6,} points: {seconds * 1e3:.1f} ms")


if __name__ == "__main__":
    model, rng = load_model("plasticc"), np.random.default_rng(0)
    worker = BareWorker(model)
    time_reports(worker, rng)
    time_requests(worker)
    time_views(model, rng)
