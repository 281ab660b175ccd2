"""The short form of `python -m tests.benchmarks.faults`."""

import json

from broker import Pipeline
from tests.kafka.deployment import Deployment
from tests.kafka.faults import FaultTrial
from tests.kafka.fixtures import NEEDS_KAFKA
from tests.kafka.nights import MODEL, MadeNights
from tests.kafka.portal.running import assert_equal_to_the_topic, catch_up, totals
from tests.kafka.sky import Audit

pytestmark = NEEDS_KAFKA


def test_nothing_is_lost_or_repeated(three_servers, tmp_path):
    faults = ["kill", "freeze", "kill_server_restoring", "rebalance_restoring", "outage"]
    with Deployment(three_servers.address, tmp_path) as deployment:
        trial = FaultTrial(deployment, three_servers, objects=150, seed=1, outage_seconds=0)
        found = trial.run(faults)
        assert found == dict.fromkeys(found, 0)
        assert three_servers.compacted(deployment.config.state)
        catch_up(deployment)
        assert_equal_to_the_topic(deployment)
        assert totals(deployment)["alerts"] == trial.sent


def test_without_the_transaction_and_the_restore_the_audit_fails(three_servers, tmp_path):
    module = ("tests.kafka.weakened", "transaction,restore")
    with Deployment(three_servers.address, tmp_path) as deployment:
        found = FaultTrial(deployment, three_servers, objects=100, seed=2, module=module).run(
            ["kill", "kill"]
        )
    assert found["repeated"] and found["wrong"] and found["out_of_order"]


def test_the_audit_sees_one_record_too_few_or_too_many():
    nights = MadeNights(objects=20, seed=3)
    records = list(map(json.loads, Pipeline(MODEL, "ztf").process(nights.next_night())))
    assert nights.audit(records) == Audit()
    assert nights.audit(records[1:]) == Audit(lost=1)
    assert nights.audit(records[:-1]) == Audit(lost=1, wrong=1)
    assert nights.audit(records + records[-1:]) == Audit(repeated=1, out_of_order=1)
