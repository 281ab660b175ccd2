import socket
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from broker.errors import InputError
from broker.monitor import Http
from broker.monitor.health import STUCK_AFTER_SECONDS
from broker.monitor.hosting import MAX_CONNECTIONS
from tests.monitor.workers import BareWorker, serving


@pytest.fixture
def worker(model, clock):
    with serving(BareWorker(model, clock=clock)) as (worker,):
        yield worker


def verdicts(worker):
    return worker.get("/healthz").status, worker.get("/readyz").status


def test_ready_only_once_restored(worker):
    assert verdicts(worker) == (200, 503)
    worker.monitor.ready()
    assert verdicts(worker) == (200, 200)
    worker.monitor.unready("restoring partition 3")
    assert verdicts(worker) == (200, 503)
    assert worker.get("/readyz").text == "restoring partition 3\n"


def test_one_stuck_loop_fails_both_checks(worker, clock):
    worker.monitor.ready()
    worker.monitor.beat("scorer")
    clock.now += STUCK_AFTER_SECONDS + 1
    worker.monitor.beat("router")
    assert verdicts(worker) == (503, 503)
    assert "scorer" in worker.get("/healthz").text
    assert "snbroker_healthy 0.0" in worker.get("/metrics").text
    worker.monitor.beat("scorer")
    assert verdicts(worker) == (200, 200)


def test_a_loop_that_never_starts_is_stuck(worker, clock):
    clock.now += STUCK_AFTER_SECONDS + 1
    assert verdicts(worker) == (503, 503)


def test_the_default_is_loopback_and_workers_take_consecutive_ports(model):
    with serving(BareWorker(model), BareWorker(model)) as workers:
        first, second = (urlsplit(worker.url) for worker in workers)
    assert (first.hostname, second.port) == ("127.0.0.1", first.port + 1)


def test_a_taken_port_is_a_clear_error(worker, model):
    with (
        pytest.raises(InputError, match=r"Cannot listen on 127.0.0.1:\d+.*http.port"),
        BareWorker(model).monitor.serve(Http(port=urlsplit(worker.url).port)),
    ):
        pass


@pytest.mark.parametrize(
    ("page", "start"), [(10108, "http://localhost:10108"), ("https://sn.example/", "https://sn.example")]
)
def test_the_page_is_a_redirect_that_keeps_the_choices(model, page, start):
    with serving(BareWorker(model), page=page) as (worker,):
        response = worker.get("/", headers={"Host": "localhost:9108"}, object="a&b")
    assert (response.status, response.getheader("Location")) == (307, f"{start}/?object=a%26b")


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("/healthz", {"method": "HEAD"}, 200),
        ("/healthz", {"method": "POST"}, 405),
        ("/", {}, 404),
        ("/healthz", {"headers": {"Host": "localhost:3000"}}, 200),
        ("/healthz", {"headers": {"Host": "[::1]:9108"}}, 200),
        ("/healthz", {"headers": {"Host": "elsewhere.example"}}, 403),
        ("/healthz", {"id": "x" * 3000}, 414),
    ],
)
def test_statuses(worker, path, options, status):
    response = worker.get(path, **options)
    assert response.status == status
    assert "default-src 'none'" in response.getheader("Content-Security-Policy")


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\nHost: loc"], ids=["idle", "slow"])
def test_many_connections_block_no_probe_and_hold_few_files(worker, sent):
    address = ("127.0.0.1", urlsplit(worker.url).port)
    with ExitStack() as held:
        connections = []
        for _ in range(2 * MAX_CONNECTIONS):
            connections.append(held.enter_context(socket.create_connection(address, 60)))
            connections[-1].sendall(sent)
        assert [worker.get(path).status for path in ("/healthz", "/metrics")] == [200] * 2
        for connection in connections[:MAX_CONNECTIONS]:
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""
