"""The portal as `snbroker run` and `snbroker portal` run it, on Apache Kafka."""

import json
import os
import signal

import pytest

from broker import history, targets
from broker.errors import BrokerError
from broker.kafka.portal import earlier, follower, service
from broker.kafka.scorer.transactions import connect
from broker.kafka.topics.records import record_reader
from tests.kafka.deployment import eventually
from tests.kafka.fixtures import NEEDS_KAFKA
from tests.kafka.portal.running import (
    assert_equal_to_the_topic,
    assert_whole_curves,
    catch_up,
    passes_in,
    running_portal,
    totals,
)
from tests.monitor.workers import free_ports
from tests.portal.notify.webhook import key_of, webhook
from tests.portal.rig import flat, newest

pytestmark = NEEDS_KAFKA


@pytest.fixture
def quick(monkeypatch, quick_looks):
    monkeypatch.setattr(follower, "RETRY_SECONDS", 0.1)
    monkeypatch.setattr(follower, "PROBE_SECONDS", 0.2)


def test_run_archives_and_notifies_of_everything_whatever_is_killed(deployment, sky):
    payloads, third = [*sky.payloads, b"not an alert"], len(sky.payloads) // 3
    deployment.settings["http"]["peers"] = ["localhost:1"]
    deployment.settings["kafka"]["session.timeout.ms"] = 3000
    with webhook() as hook:
        passes = deployment.add_filter("first", "revision > 0", once=True, notify=hook.url)
        deployment.send(payloads[:third], partitions=3)
        run = deployment.start(portal=True)

        def status():
            return json.loads(run.get("/api/status") or "{}")  # by way of the worker's redirect

        def portal_pids():
            return [event["pid"] for event in run.events("Started") if event["worker"] == "portal"]

        eventually(lambda: portal_pids() and status().get("totals", {}).get("alerts"))
        deployment.send(payloads[third : 2 * third], partitions=3)
        os.kill(portal_pids()[0], signal.SIGKILL)
        eventually(lambda: len(portal_pids()) == 2 and status().get("has_workers"))
        deployment.send(payloads[2 * third :], partitions=3)
        run.kill()
        assert "`http.peers` has no effect" in run.log and "s3cret" not in run.log
        last = deployment.start("--exit-when-idle", 0, portal=True)
        assert last.wait() == 0, last.log

    assert_equal_to_the_topic(deployment)
    classified = len(deployment.records())
    too_few = len(sky.payloads) - classified
    assert totals(deployment)["outcomes"] == {
        "classified": classified,
        "too_few_detections": too_few,
        "unreadable": 1,
    }
    assert set(targets(deployment.path, filter="first")["object_id"]) == set(
        newest(deployment.records(passes))
    )
    distinct = {key_of(message): message for message in hook.messages}.values()
    assert sum(map(passes_in, distinct)) == len(deployment.records(passes))
    assert_whole_curves(deployment, sky)


def test_an_absent_database_holds_up_nothing_and_shows_as_do_absent_workers(
    deployment, sky, postgres, quick, monkeypatch
):
    deployment.settings["archive"]["url"], half = postgres.new_url(), len(sky.payloads) // 2
    with running_portal(deployment) as vitals:
        with deployment.running():
            deployment.send(sky.payloads[:half])
            eventually(lambda: vitals.has_workers and vitals.stored_records)
            postgres.stop()
            try:
                deployment.send(sky.payloads[half:])
                eventually(lambda: sky.audit(deployment.records()) == (0, 0, 0, 0))
                eventually(lambda: vitals.archive_problem and vitals.behind_seconds > 0)
                monkeypatch.setattr(service, "PATIENCE_SECONDS", 0)
                with pytest.raises(
                    BrokerError, match=r"Not everything is archived.*PostgreSQL.*portal --exit"
                ):
                    catch_up(deployment)
            finally:
                postgres.start()
        eventually(lambda: vitals.stored_records == len(deployment.records()) and not vitals.archive_problem)
        eventually(lambda: vitals.has_workers is False and vitals.behind_seconds == 0)
        assert vitals.retention_seconds == 30 * 86_400 and not vitals.lost_ms
    assert_equal_to_the_topic(deployment)


def test_what_was_aborted_is_left_out_and_what_kafka_deleted_is_noted(deployment, sky, quick):
    journal, half = deployment.config.journal, len(sky.payloads) // 2
    deployment.send(sky.payloads[:half])
    deployment.run()
    producer = connect(deployment.cluster, f"{deployment.name}.zombie")
    producer.begin_transaction()
    for message in list(deployment.messages(journal)):
        producer.produce(journal, message.value())
    producer.flush()
    producer.abort_transaction()
    catch_up(deployment)
    assert_equal_to_the_topic(deployment)

    deployment.send(sky.payloads[half:])
    deployment.run_to_checkpoint()
    deployment.delete_messages(journal)
    with running_portal(deployment) as vitals:
        eventually(lambda: vitals.lost_ms)
    assert_whole_curves(deployment, sky)


@pytest.mark.parametrize("output", ["json", "avro"])
def test_records_passes_and_curves_from_before_the_journal_are_taken_once(
    deployment, sky, output, monkeypatch
):
    half, deployment.settings["output"]["format"] = len(sky.payloads) // 2, output
    monkeypatch.setattr(earlier, "_MARGIN_MS", 0)
    with webhook() as hook:
        deployment.add_filter("early", "revision < 8", notify=hook.url)
        deployment.send(sky.payloads[:half])
        deployment.run()
        deployment.delete_topics(deployment.config.journal)
        deployment.send(sky.payloads[half:])
        deployment.run()
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(earlier.earlier, "store_earlier_passes", lambda *_: 1 / 0)
            catch_up(deployment)
        catch_up(deployment)

    read, path = record_reader(output), deployment.path
    published = [flat(read(message)) for message in deployment.messages()]
    for name in newest(published):
        records = history(name, path)
        own = [
            {field: each[field] for field in records.columns}
            for each in published
            if each["object_id"] == name
        ]
        assert records.to_dicts() == own
    passed = {each["object_id"]: each["mjd"] for each in published if each["revision"] < 8}
    assert dict(targets(path, filter="early").select("object_id", "passed_mjd").rows()) == passed
    assert totals(deployment)["outcomes"]["classified"] == len(published)
    assert sum(map(passes_in, hook.messages)) < sum(each["revision"] < 8 for each in published) / 2
    assert_whole_curves(deployment, sky)


def test_a_kafka_that_is_not_there_is_shown(deployment, quick, monkeypatch):
    for module in ("cluster", "connection"):
        monkeypatch.setattr(f"broker.kafka.client.{module}.CALL_SECONDS", 0.5)
    deployment.settings["kafka"] = {"bootstrap.servers": f"127.0.0.1:{free_ports()}"}
    with running_portal(deployment) as vitals:
        eventually(lambda: "Connection refused" in (vitals.kafka_problem or ""))
    assert targets(deployment.path).is_empty()


def test_a_default_archive_that_cannot_be_made_is_not_waited_for(deployment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    del deployment.settings["archive"]
    (tmp_path / f"{deployment.name}.db").symlink_to("nowhere/archive.db")
    catch_up(deployment)
    assert not (tmp_path / f"{deployment.name}.db").exists()


def test_a_mistake_in_the_portals_settings_stops_run(deployment):
    deployment.add_filter("first", "revision > 0", notify="nosuch://s3cret")
    run = deployment.start(portal=True)
    assert run.wait() == 2 and "URL 1 in `notify`" in run.log and "s3cret" not in run.log
