import re

import pytest
import yaml
from click.testing import CliRunner

from broker.cli import main
from broker.config.deployment import load_config
from broker.config.properties import redact
from broker.errors import InputError
from broker.kafka.client.cluster import Cluster
from tests.kafka.deployment import ROOT

LEAST = {"model": "spcc", "kafka": {"bootstrap.servers": "127.0.0.1:9"}}


@pytest.fixture
def load(tmp_path):
    def load(kafka=(), **settings):
        path = tmp_path / "config.yaml"
        path.write_text(yaml.safe_dump(LEAST | {"kafka": LEAST["kafka"] | dict(kafka)} | settings))
        return load_config(path)

    return load


def test_two_keys_are_enough(load):
    config = load()
    assert (config.input.subscription, config.output.topic) == (["alerts"], "classifications")
    assert (config.routed, config.http.host) == ("snbroker.routed", "127.0.0.1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input": {"topic": "a"}}, "Did you mean 'input.topics'"),
        ({"input": {"topics": []}}, "at least one topic"),
        ({"input": {"topics": "ztf_.*"}}, "A pattern starts with ^"),
        ({"input": {"topics": "^ztf_("}}, "not a regular expression"),
        ({"input": {"topics": "^ztf_[[:digit:]]+"}}, "write [0-9]"),
        ({"input": {"topics": "^.*"}}, "which snbroker itself writes"),
        ({"input": {"topics": "classifications"}}, "which snbroker itself writes"),
        ({"input": {"since": "yesterday"}}, "a date or time"),
        ({"output": {"format": "jsno"}}, "Did you mean 'json'"),
        ({"name": "my broker"}, "cannot be a topic's name"),
        ({"kafka": {"bootstrap.servers": ""}}, "needs `bootstrap.servers`"),
        ({"filters": [{"name": "a", "topic": "classifications", "where": "p_Ia > 0"}]}, "used twice"),
        ({"filters": [{"name": "a", "topic": topic, "where": "p_Ia > 0"} for topic in "xy"]}, "used twice"),
        ({"model": None}, "`model` is missing"),
        ({"more_models": [{"model": "mine", "topic": "classifications"}]}, "used twice"),
        ({"more_models": [{"model": "spcc", "topic": "again"}]}, "model 'spcc' is used twice"),
        ({"filters": [{"name": "a", "topic": "a", "where": "p_Ia > 0", "model": "b"}]}, "Unknown model 'b'"),
        (
            {"filters": [{"name": "a", "topic": "a", "where": "p_Ia > 0", "once": "daily"}]},
            "false or nightly",
        ),
        ({"catalogues": [{"name": name, "file": "a.csv"} for name in "aA"]}, "used twice"),
        ({"new_topics": {"partitions": 0}}, "new_topics.partitions"),
    ],
)
def test_mistakes_are_named(load, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(**settings)


@pytest.mark.parametrize(
    "since", ["2026-03-01", "2026-03-01T00:00", "2026-03-01 01:00:00+01:00", "'2026-03-01'"]
)
def test_since_is_in_utc_however_it_is_typed(load, since):
    assert load(input={"since": yaml.safe_load(since)}).input.since_ms == 1_772_323_200_000


@pytest.mark.parametrize(
    "given",
    [
        {"acks": 1},
        {"topic.acks": 0},
        {"enable.auto.commit": True},
        {"auto.offset.reset": "latest"},
        {"isolation.level": "read_uncommitted"},
        {"enable.idempotence": False},
        {"transactional.id": "mine"},
        {"group.id": "mine"},
    ],
)
def test_properties_that_would_break_delivery_are_refused(load, given):
    with pytest.raises(InputError, match=f"Remove `kafka.{next(iter(given))}`"):
        load(given).own_properties()


def test_other_properties_pass_as_text(load):
    given = {"bootstrap.servers": ["a:1", "b:2"], "linger.ms": 5, "check.crcs": True, "acks": "all"}
    assert load(given).own_properties() == {
        "bootstrap.servers": "a:1,b:2",
        "linger.ms": "5",
        "check.crcs": "true",
        "group.id": "snbroker.scorer",
    }


def test_a_misspelt_property_names_the_nearest_and_not_its_value(load):
    with pytest.raises(InputError, match=r"Did you mean 'sasl\.password'") as raised:
        Cluster(load({"sasl.pasword": "hunter2"}).own_properties())
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "lines",
    [
        "  sasl.password=hunter2: x",
        "  sasl.pasword=hunter2: ''",
        "  sasl.password hunter2: 1",
        "  sasl.password=hunter2:",
        "  sasl.password=hunter2",
        "  sasl.password:hunter2",
        "  sasl.password=${hunter2}: ${NOT_SET_ANYWHERE}",
        "  sasl.password=hunter2: x\n  sasl.password=hunter2: y",
        "    sasl.password=hunter2",
        "  security.protocol: SASL_SSL sasl.password=hunter2",
        "input: {kafka: {sasl.password=hunter2}}",
        "input: {kafka: {sasl.password=hunter2: 1}}",
        "input: {kafka: sasl.password=hunter2}",
        "input: {sasl.password=hunter2}",
        "sasl.password=hunter2:",
        "sasl.password hunter2:",
    ],
)
def test_a_password_in_a_mistyped_key_is_not_shown(tmp_path, lines):
    path = tmp_path / "config.yaml"
    path.write_text(f"model: spcc\nkafka:\n  bootstrap.servers: 127.0.0.1:9\n{lines}\n")
    with pytest.raises(InputError) as raised:
        load_config(path)
    assert "hunter2" not in str(raised.value)


def test_the_rubin_example_follows_a_renamed_topic():
    wanted = load_config(ROOT / "deploy/config/rubin.yaml").input
    assert all(map(wanted.reads, ["lsst-alerts-v10.0", "lsst-alerts-v11", "lsst-alerts-v12"]))
    assert not wanted.reads("alerts-simulated")


def test_secrets_come_from_the_environment_or_a_file(load, tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "pa${ss}word")
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfopen sesame\r\n")
    config = load({"sasl.password": "${KAFKA_PASSWORD}", "ssl.key.password": f"${{file:{tmp_path}/key}}"})
    properties = config.own_properties()
    assert (properties["sasl.password"], properties["ssl.key.password"]) == ("pa${ss}word", "open sesame")
    assert redact("pa${ss}word, open sesame, 127.0.0.1:9", properties) == "[secret], [secret], 127.0.0.1:9"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE, which is not set"),
        ("${file:absent}", "No such file"),
        (83, "quotes"),
    ],
)
def test_a_secret_that_cannot_be_had_is_named(load, value, message):
    with pytest.raises(InputError, match=message):
        load({"sasl.password": value}).own_properties()


def test_our_credentials_go_to_our_cluster_alone(load):
    ours = {"sasl.password": "ours"}
    elsewhere = load(ours, input={"kafka": {"bootstrap.servers": "survey.example:9092", "group.id": "me-1"}})
    assert elsewhere.input_properties() == {"bootstrap.servers": "survey.example:9092", "group.id": "me-1"}
    assert load(ours).input_properties() == LEAST["kafka"] | ours | {"group.id": "snbroker.router"}


@pytest.mark.parametrize("command", ["run", "tail", "check", "dead-letters"])
def test_a_missing_file_is_a_plain_error(command, tmp_path):
    result = CliRunner().invoke(
        main, [command, "--config", str(tmp_path / "absent.yaml")], catch_exceptions=False
    )
    assert result.exit_code == 2 and "No such file" in result.stderr


def test_the_manual_shows_a_valid_file_with_the_true_defaults(tmp_path):
    text = (ROOT / "docs/configuration.md").read_text()
    least, whole = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)[:2]
    configs = []
    for example in (least, whole):
        (tmp_path / "example.yaml").write_text(example)
        configs.append(load_config(tmp_path / "example.yaml"))
    assert configs[0] == configs[1]
