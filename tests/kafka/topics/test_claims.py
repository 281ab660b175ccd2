"""Two configurations under one name, and two names on one output."""

from copy import deepcopy

import pytest

from broker.errors import BrokerError
from broker.kafka.client.cluster import Cluster
from broker.kafka.topics.claims import Claimant
from tests.kafka.deployment import Deployment, eventually
from tests.kafka.fixtures import NEEDS_KAFKA
from tests.kafka.sky import Audit

pytestmark = NEEDS_KAFKA


def test_a_second_configuration_is_refused_until_the_first_has_stopped(deployment, sky):
    with deployment.running() as monitor:
        first = deepcopy(deployment.settings)
        deployment.settings["kafka"]["session.timeout.ms"] = 1000  # how long it waits for the first to go
        deployment.settings["output"]["topic"] = other = f"{deployment.name}.other"
        deployment.send(sky.payloads)
        with pytest.raises(
            BrokerError, match=f"`output.topic` is {deployment.output} there.*`name` of its own"
        ):
            deployment.run()
        assert other not in deployment.cluster.partition_counts()
        deployment.settings = first | {"input": {"topics": f"{deployment.name}.elsewhere"}}
        checked = deployment.command("check")
        assert (
            checked.exit_code == 1 and "FAIL name " in checked.stdout and "`input.topics`" in checked.stdout
        )
        eventually(lambda: sum(monitor.outcomes().values()) == 600)
    assert sky.audit(deployment.records()) == Audit()
    deployment.run()


def test_a_refusal_names_a_key_that_only_the_running_workers_have(deployment):
    plain = deployment.settings["input"] | {"format": "ztf"}
    deployment.settings |= {"model": "ztf", "input": plain | {"broker": "fink"}}
    with deployment.running():
        deployment.settings["input"] = plain
        own = Cluster(deployment.config.own_properties())
        with pytest.raises(BrokerError, match=r"`input\.broker` is fink there and unset here"):
            Claimant(own, own, deployment.config).ask()


def test_model_cuts_and_filters_can_change_one_worker_at_a_time(deployment):
    with deployment.running() as old:
        deployment.settings |= {"model": "spcc-compact", "cuts": False}
        deployment.add_filter("likely", "p_Ia > 0.5")
        with deployment.running() as new:
            lines = [line for each in (old, new) for line in each.exposition().splitlines()]
    assert len({line for line in lines if line.startswith(b"snbroker_settings_info")}) == 2


def test_of_two_that_found_the_name_free_only_the_first_to_join_goes_on(deployment):
    deployment.run()
    cluster, claimants = Cluster(deployment.config.own_properties()), []
    for topic in ("one", "two"):
        deployment.settings["output"]["topic"] = f"{deployment.name}.{topic}"
        claimants.append(Claimant(cluster, cluster, deployment.config))
        claimants[-1].ask()
    claimants[1].stake()
    with pytest.raises(BrokerError, match="running with another configuration"):
        claimants[0].stake()
    claimants[1].stake()


def test_two_names_on_one_output_get_a_warning(deployment, kafka, tmp_path, caplog):
    caplog.set_level("WARNING", "broker.kafka")
    with Deployment(kafka, tmp_path) as other:
        other.settings["output"]["topic"] = deployment.output
        warning = f"Workers named {deployment.name!r} write to {deployment.output} too"
        with deployment.running():
            other.run()
            assert warning in caplog.text and warning in other.command("check").stdout
        assert warning not in other.command("check").stdout
