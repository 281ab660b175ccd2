"""Filters, catalogues and further models, on Apache Kafka."""

import io
import json

import polars as pl
import pytest

from broker import Pipeline
from broker.alerts.native import encode_native
from broker.catalogues import matching
from broker.files.packets import read_packets
from broker.surveys import DES
from tests.kafka.deployment import eventually
from tests.kafka.fixtures import NEEDS_KAFKA
from tests.synthetic import alerts_of, point

pytestmark = NEEDS_KAFKA


def passes(deployment, topic, name):
    named = [("filter", name.encode())]
    return [
        json.loads(message.value()) for message in deployment.messages(topic) if message.headers() == named
    ]


def by_alert(records):
    return sorted(records, key=lambda record: record["alert_id"])


@pytest.mark.parametrize("checkpointed", [True, False], ids=["from snapshots", "from routed alerts"])
def test_two_models_and_their_filters_on_one_topic_across_a_restart(deployment, sky, checkpointed):
    second, shared = f"{deployment.name}.second", f"{deployment.name}.shared"
    deployment.settings["more_models"] = [{"model": "spcc-compact", "topic": second}]
    deployment.add_filter("nightly", "mag is not null", topic=shared, once="nightly")
    deployment.add_filter(
        "sure", "p_Ia < 0.1 or p_Ia > 0.9", topic=shared, model="spcc-compact", explain=True
    )
    records = {
        name: list(map(json.loads, Pipeline(name).process(sky.payloads))) for name in ("spcc", "spcc-compact")
    }
    nights = {}
    for record in records["spcc"]:
        nights.setdefault((record["object_id"], int(record["mjd"] - 0.75)), []).append(record)
    # Stop between two alerts of one object's night.
    again = next(night[1] for night in nights.values() if len(night) > 1)["alert_id"]
    stop = Pipeline("spcc").decode(sky.payloads).alerts.heads["alert_id"].tolist().index(int(again))

    deployment.send(sky.payloads[:stop])
    (deployment.run_to_checkpoint if checkpointed else deployment.run)()
    deployment.send(sky.payloads)
    deployment.run()
    assert by_alert(deployment.records()) == by_alert(records["spcc"])
    assert by_alert(deployment.records(second)) == by_alert(records["spcc-compact"])
    assert by_alert(passes(deployment, shared, "nightly")) == by_alert(night[0] for night in nights.values())
    sure = by_alert(passes(deployment, shared, "sure"))
    expected = by_alert(
        each for each in records["spcc-compact"] if abs(each["probabilities"]["Ia"] - 0.5) > 0.4
    )
    assert all(record.pop("why").startswith(record["class"]) and record.pop("explanation") for record in sure)
    assert sure == expected != []


def test_a_target_list_of_real_packets_is_the_same_from_files_and_from_kafka(deployment, data, tmp_path):
    hosts = {"name": "hosts", "file": str(data / "catalogues/mangrove_galaxies.parquet")}
    deployment.settings |= {
        "model": "ztf",
        "catalogues": [hosts | {"radius_arcsec": 30, "distance_mpc": "lum_dist"}],
    }
    deployment.settings["input"]["format"] = "ztf"
    where = "mag < 19.5 and mag_rate < 0 and (p_Ia > 0.5 or class in (SLSN, IIn) or hosts_id is not null)"
    topic, folder = deployment.add_filter("tonight", where), data / "ztf_alerts/wire"
    deployment.send(list(read_packets([folder])))
    deployment.run()
    assert (
        deployment.command("classify", folder, "--where", where, "-o", tmp_path / "list.csv").exit_code == 0
    )
    names = ["object_id", "alert_id", "class", "mag", "mag_rate", "hosts_arcsec", "redshift"]
    listed = (
        pl.read_csv(tmp_path / "list.csv", schema_overrides={"alert_id": pl.String}).select(names).to_dicts()
    )
    assert by_alert(listed) == by_alert(
        {name: each[name] for name in names} for each in deployment.records(topic)
    )
    assert listed


def test_a_worker_takes_up_a_changed_catalogue_and_outlasts_a_broken_one(deployment, tmp_path, monkeypatch):
    def table(name, redshift):
        buffer = io.BytesIO()
        pl.DataFrame({"name": name, "ra": 1.0, "dec": 2.0, "z": redshift}).write_parquet(buffer)
        return buffer.getvalue()

    def next_record(number):
        alerts = alerts_of(("a", number, [point(60000.0 + number)]))
        alerts.curves.context["ra"], alerts.curves.context["dec"] = 1, 2
        deployment.send(encode_native(alerts, DES))
        eventually(lambda: monitor.outcomes()["classified"] == number)
        return [deployment.records()[-1][name] for name in ("hosts_id", "redshift", "n_points")]

    def wait_until_stale(is_stale):
        eventually(lambda: b'catalogue_stale{catalogue="hosts"} %d.0' % is_stale in monitor.exposition())

    monkeypatch.setattr(matching, "WATCH_SECONDS", 0.05)
    file, new = tmp_path / "hosts.parquet", table("new", 0.2)
    file.write_bytes(table("old", 0.1))
    deployment.settings["catalogues"] = [{"name": "hosts", "file": str(file), "redshift": "z"}]
    with deployment.running() as monitor:
        assert next_record(1) == ["old", 0.1, 1]
        file.write_bytes(new[: len(new) // 2])
        wait_until_stale(True)
        assert next_record(2) == ["old", 0.1, 2]
        file.write_bytes(new)
        wait_until_stale(False)
        assert next_record(3) == ["new", 0.2, 3]
        file.unlink()
        wait_until_stale(True)
        assert next_record(4) == ["new", 0.2, 4]
        assert b"restores_total 1.0" in monitor.exposition()
