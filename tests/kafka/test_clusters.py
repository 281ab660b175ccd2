"""Logins, a separate input cluster, and clusters or registries that are down."""

import json
import re
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka.admin import AclBinding, AclBindingFilter, AclPermissionType

from broker.alerts.native import schema
from broker.errors import BrokerError
from broker.kafka.client import cluster, connection
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.streams import Writer
from broker.kafka.demo.embedded import embedded_cluster
from broker.kafka.router import stage as router
from broker.kafka.scorer import transactions
from broker.kafka.tools.replay import Batch, send
from broker.kafka.topics.ledger import read_ledger
from tests.kafka.deployment import Deployment, eventually
from tests.kafka.fixtures import NEEDS_KAFKA
from tests.kafka.server import SCRAM_PASSWORD, SCRAM_USER
from tests.kafka.sky import Audit, framed

pytestmark = NEEDS_KAFKA


@pytest.fixture
def local(local_kafka, tmp_path):
    with Deployment(local_kafka.address, tmp_path) as deployment:
        yield deployment


def login(server):
    return {
        "bootstrap.servers": server.scram_address,
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": SCRAM_USER,
        "sasl.password": "${SURVEY_PASSWORD}",
    }


def grant(deployment, kind, name, *operations):
    """To the SCRAM user, on all that starts with the name."""
    admin, allowed = deployment.cluster.admin, AclPermissionType.ALLOW
    bindings = [
        AclBinding(kind, name, "prefixed", f"User:{SCRAM_USER}", "*", each, allowed) for each in operations
    ]
    for answer in admin.create_acls(bindings).values():
        answer.result()
    time.sleep(0.3)


@pytest.fixture
def nowhere():
    """An address that is ours and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_input_behind_scram_needs_only_the_right_to_read(local, local_kafka, sky, monkeypatch):
    monkeypatch.setenv("SURVEY_PASSWORD", SCRAM_PASSWORD)
    local.send(sky.payloads, partitions=3)
    local.settings["input"]["kafka"] = login(local_kafka) | {"group.id": f"{SCRAM_USER}-{local.name}"}
    grant(local, "topic", local.input, "read")
    checked = local.command("check").stdout
    assert "Group authorization failed" in checked and "address" not in checked
    with pytest.raises(BrokerError, match=r"Group authorization failed.*rights"):
        local.run()
    grant(local, "group", f"{SCRAM_USER}-{local.name}", "read")
    local.run()
    assert sky.audit(local.records()) == Audit()


def test_a_renamed_topic_whose_old_rights_are_withdrawn(local, local_kafka, sky, monkeypatch, quick_looks):
    monkeypatch.setenv("SURVEY_PASSWORD", SCRAM_PASSWORD)
    old, new, closed = (f"{local.name}-v{version}" for version in ("10.0", "11", "12"))
    local.settings["input"] = {
        "topics": f"^{local.name}-v[0-9.]+$",
        "kafka": login(local_kafka) | {"group.id": f"{SCRAM_USER}-{local.name}"},
    }
    local.send(sky.payloads[:300], old)
    local.send([b"seen, but not to be read"], closed)
    grant(local, "topic", closed, "describe")
    grant(local, "topic", old, "read")
    grant(local, "group", f"{SCRAM_USER}-{local.name}", "read")
    with local.running() as monitor:
        eventually(lambda: sum(monitor.outcomes().values()) == 300)
        rights = AclBindingFilter("topic", old, "prefixed", None, None, "any", "any")
        local.cluster.admin.delete_acls([rights])[rights].result()
        eventually(lambda: not read_ledger(local.cluster, local.config.ledger).bookmarks)
        local.send(sky.payloads[300:], new)
        grant(local, "topic", new, "read")
        eventually(lambda: sum(monitor.outcomes().values()) == 600)
    assert sky.audit(local.records()) == Audit()
    local.settings["input"]["topics"] = [old, new]
    local.run()
    local.settings["input"]["topics"] = old
    with pytest.raises(BrokerError, match=f"We may not read {old}.*a pattern"):
        local.run()


def test_a_wrong_password_is_named_and_never_shown(local, local_kafka, monkeypatch):
    monkeypatch.setenv("SURVEY_PASSWORD", "not-the-password")
    local.settings["input"]["kafka"] = login(local_kafka) | {"debug": "conf,security"}
    worker, checked = local.start(), local.command("check")
    assert worker.wait() == checked.exit_code == 1
    for text in (worker.log, checked.output):
        assert (
            "credentials were refused" in text and "not-the-password" not in text and "Traceback" not in text
        )


def test_another_input_cluster_is_only_read(local, local_kafka, sky, tmp_path, monkeypatch):
    """Ours is behind SCRAM, with the documented rights. Dead letters go through again without the other."""
    grant(local, "topic", local.name, "create", "describe_configs", "read", "write")
    grant(local, "group", f"{local.name}.scorer", "read")
    grant(local, "transactional_id", f"{local.name}.", "write")
    monkeypatch.setenv("SURVEY_PASSWORD", SCRAM_PASSWORD)
    local.settings["kafka"] = login(local_kafka)
    local.settings["input"]["schemas"] = str(tmp_path / "schemas")
    (tmp_path / "schemas").mkdir()
    (tmp_path / "schemas" / "1.avsc").write_bytes(schema())
    with embedded_cluster([local.input]) as address:
        survey = Cluster({"bootstrap.servers": address})
        send(Writer(survey), local.input, Batch([*sky.payloads[:-10], *framed(sky.payloads[-10:], 2)]))
        local.settings["input"]["kafka"] = {"bootstrap.servers": address}
        assert local.run()["invalid"] == 10
        assert survey.partition_counts().keys() == {local.input}
    assert local.input not in local.cluster.partition_counts()

    assert local.command("dead-letters", "--resend").stdout == "10 still unreadable\n"
    (tmp_path / "schemas" / "2.avsc").write_bytes(schema())
    assert local.command("dead-letters", "--resend").stdout == "10 sent on\n"
    assert local.command("dead-letters").output == "0 dead letters\n"
    grant(local, "group", f"{local.name}.router", "read")
    del local.settings["input"]["kafka"]
    local.settings["input"]["topics"] = f"{local.name}.empty"
    local.run()
    assert sky.audit(local.records()) == Audit()


@contextmanager
def registry(up):
    class SchemaHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.dumps({"schema": schema().decode()}).encode()
            self.send_response(200 if up.is_set() else 503)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), SchemaHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_registry_that_is_down_delays_alerts(deployment, sky, monkeypatch):
    monkeypatch.setattr(router, "REGISTRY_RETRY_SECONDS", 0.2)
    up = threading.Event()
    deployment.send(framed(sky.payloads, 1), partitions=3)
    with registry(up) as url:
        deployment.settings["input"]["schemas"] = url
        for comes_back in (False, True):  # a stop while it is down must not commit what was held
            with deployment.running() as monitor:
                eventually(lambda: re.search(rb'faults_total{kind="registry"} [3-9]', monitor.exposition()))
                assert not any(monitor.outcomes().values())
                if comes_back:
                    up.set()
                    eventually(lambda: sum(monitor.outcomes().values()) == 600)
    assert sky.audit(deployment.records()) == Audit() and not monitor.outcomes()["invalid"]


def test_a_worker_waits_for_a_cluster_that_is_down_until_told_to_stop(deployment, nowhere):
    deployment.settings["kafka"]["bootstrap.servers"] = nowhere
    worker = deployment.start("--exit-when-idle", 0)
    eventually(lambda: "Connection refused" in (worker.get("/readyz") or ""))
    assert worker.get("/healthz") == "ok\n"
    assert worker.stop() == 0


@pytest.mark.parametrize("call", ["send_offsets_to_transaction", "commit_transaction"])
def test_a_client_call_that_does_its_work_and_never_returns(deployment, sky, monkeypatch, call):
    connect, hung, released = transactions.connect, [], threading.Event()

    class HangsOnce:
        def __init__(self, *arguments):
            self._producer, self._has_records = connect(*arguments), False

        def produce(self, topic, *arguments, **options):
            self._has_records |= topic == deployment.output
            self._producer.produce(topic, *arguments, **options)

        def __getattr__(self, name):
            def hang(*arguments):
                hung.append(getattr(self._producer, name)(*arguments))
                self._producer.flush()
                released.wait()

            return hang if name == call and self._has_records and not hung else getattr(self._producer, name)

    monkeypatch.setattr(transactions, "connect", HangsOnce)
    monkeypatch.setattr(transactions, "STALLED_SECONDS", 2)
    deployment.send(sky.payloads)
    deployment.run()
    released.set()
    assert hung and sky.audit(deployment.records()) == Audit()


def test_a_command_gives_up_on_it(deployment, nowhere, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 0)
    for module in (cluster, connection):
        monkeypatch.setattr(module, "CALL_SECONDS", 0.3)
    deployment.settings["kafka"]["bootstrap.servers"] = nowhere
    for command in ("check", "tail", "dead-letters"):
        result = deployment.command(command)
        assert result.exit_code == 1 and f"waiting for Kafka at {nowhere}" in result.output
