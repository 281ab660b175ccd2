"""Workers without Kafka: a pipeline that reports to a monitor."""

import socket
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from broker.monitor import Http, Monitor
from broker.pipeline import Pipeline
from tests.synthetic import alerts_of, supernova


class FakeClock:
    now = 1000.0

    def __call__(self):
        return self.now


def epochs(object_id, points):
    """An alert for each point."""
    return alerts_of(*((object_id, number, [point]) for number, point in enumerate(points.tolist())))


class BareWorker:
    url = None

    def __init__(self, model, **clocks):
        self.pipeline, self.monitor = Pipeline(model), Monitor(model, **clocks)
        self.monitor.hold({0: self.pipeline.store})

    def take(self, alerts):
        records = self.pipeline.score(alerts)
        self.monitor.committed(records)
        return records

    def take_supernova(self, object_id, seed=0, **shape):
        return self.take(epochs(object_id, supernova(np.random.default_rng(seed), **shape)))

    def metrics(self):
        """Samples by name and label values."""
        families = text_string_to_metric_families(self.monitor.exposition().decode())
        samples = (sample for family in families for sample in family.samples)
        return {(s.name.removeprefix("snbroker_"), *s.labels.values()): s.value for s in samples}

    def get(self, path, method="GET", headers=(), **query):
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=120)
        connection.request(method, f"{path}?{urlencode(query)}", headers=dict(headers))
        with connection.getresponse() as response:
            response.text = response.read().decode()
        return response


def free_ports(count=1):
    """The first of some consecutive free ports."""
    while True:
        with ExitStack() as held:
            first = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            try:
                for port in range(first + 1, first + count):
                    held.enter_context(socket.create_server(("127.0.0.1", port)))
            except OSError:
                continue
            return first


@contextmanager
def serving(*workers, page=None):
    """As `run --workers N` would start them."""
    http = Http(port=free_ports(len(workers)))
    with ExitStack() as servers:
        for index, worker in enumerate(workers):
            worker.url = servers.enter_context(worker.monitor.serve(http, index, page))
        yield workers
