"""The short form of `python -m tests.benchmarks.faults`."""

from tests.kafka.deployment import Deployment
from tests.kafka.faults import Trial
from tests.kafka.fixtures import NEEDS_KAFKA

pytestmark = NEEDS_KAFKA


def test_nothing_is_lost_or_repeated(local_kafka, tmp_path):
    faults = ["kill", "freeze", "kill_restoring", "restart_kafka", "freeze", "rebalance_restoring", "remove"]
    with Deployment(local_kafka.address, tmp_path) as deployment:
        found = Trial(deployment, local_kafka, alerts=20_000, seed=1).run(faults)
        assert found == dict.fromkeys(found, 0)
        assert local_kafka.compacted(deployment.config.state)


def _trial_without(part, local_kafka, tmp_path):
    with Deployment(local_kafka.address, tmp_path) as deployment:
        trial = Trial(deployment, local_kafka, alerts=4000, seed=2, module=("tests.kafka.weakened", part))
        return trial.run(["kill", "kill"])


def test_without_the_transaction_records_are_repeated(local_kafka, tmp_path):
    assert _trial_without("transaction", local_kafka, tmp_path)["repeated"]


def test_without_the_restore_light_curves_are_lost(local_kafka, tmp_path):
    found = _trial_without("restore", local_kafka, tmp_path)
    assert found["wrong"] and found["lost"] and found["out_of_order"]
