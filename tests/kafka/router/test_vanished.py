"""Input topics that are deleted or replaced: what is known to be lost, what may be, and what is not."""

import time
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from msgspec.structs import replace

from broker.errors import BrokerError
from broker.kafka.client.offsets import LABEL
from broker.kafka.router import stage, vanished
from broker.kafka.router.intake import Intake
from broker.kafka.router.vanished import QUIET_MS, Sight, Verdict, judge
from broker.kafka.topics.ledger import Bookmark, Watch, read_ledger, write_ledger
from broker.portal.dates import now_ms
from tests.kafka.deployment import eventually
from tests.kafka.fixtures import NEEDS_KAFKA
from tests.kafka.sky import Audit

pytestmark = NEEDS_KAFKA

NOW = 10 * QUIET_MS
READ = Bookmark("night", 0, 50, "id", 50, (50, 50), NOW - 1000, NOW - 2000, "released")


@pytest.mark.parametrize(
    ("changes", "replaced", "verdict"),
    [
        ({}, False, Verdict()),
        ({"end": 80}, False, Verdict(lost=30)),
        ({"end": 80, "reader": "stopped"}, False, Verdict(lost=30)),
        ({"end": 80, "reader": "reading"}, False, Verdict(doubtful=True)),  # killed, and may have read on
        ({"reader": "stopped"}, False, Verdict(doubtful=True)),
        ({"reader": "stopped", "grew_ms": NOW - 2 * QUIET_MS}, False, Verdict()),
        ({"seen_ms": NOW - 60_000, "grew_ms": NOW - 70_000}, False, Verdict(doubtful=True)),  # frozen
        ({"offset": 300, "end": 300}, True, Verdict()),
        ({"offset": 300, "end": 300, "checked": (20, 50)}, True, Verdict(doubtful=True)),
        ({"end": 300, "checked": (50, 80)}, True, Verdict(lost=30)),
    ],
)
def test_verdicts(changes, replaced, verdict):
    assert judge(replace(READ, **changes), replaced, NOW) == verdict


@pytest.mark.parametrize(
    ("reader", "sight", "verdict"),
    [
        ("reading", Sight(50, NOW - 2000, NOW), Verdict()),
        ("stopped", Sight(50, NOW - 2000, NOW), Verdict()),
        ("reading", Sight(50, NOW - 60_000, NOW), Verdict(doubtful=True)),
        ("reading", Sight(80, NOW - 2000, NOW), Verdict(doubtful=True)),
        ("stopped", Sight(80, NOW - 2000, NOW), Verdict(lost=30)),
    ],
)
def test_verdicts_of_a_worker_that_watched_anothers_partition(reader, sight, verdict):
    assert judge(replace(READ, reader=reader), False, NOW + 60_000, sight) == verdict


@pytest.fixture
def nightly(deployment, quick_looks, monkeypatch):
    monkeypatch.setitem(vanished.GRACE_MS, "stopped", 0)
    deployment.settings["input"]["topics"] = f"^{deployment.name}.night"
    deployment.settings["new_topics"]["partitions"] = 1
    deployment.night = f"{deployment.name}.night1"
    return deployment


def doubts(caplog):
    return [each.message for each in caplog.records if each.levelname == "ERROR"]


def test_a_topic_deleted_while_the_router_is_behind_is_a_loss(nightly, sky, monkeypatch):
    def meanwhile(worker):
        eventually(lambda: sum(worker.monitor.outcomes().values()) == 100)
        nightly.delete_topics(nightly.night)

    def take_100_in_all(self, most, seconds):
        left = 100 - sum(self.positions().values())
        self.hold(left <= 0)
        return take(self, min(most, max(left, 1)), seconds)

    take = Intake.take
    nightly.send(sky.payloads, nightly.night)
    with monkeypatch.context() as patch:
        patch.setattr(Intake, "take", take_100_in_all)
        patch.setattr(stage.Router, "_decode_batch", _one_part)
        assert "at least 500 messages that had not been read" in nightly.run_until_refused(meanwhile)
    assert "at least 500 messages" in nightly.command("check").stdout
    with pytest.raises(BrokerError, match=r"at least 500 messages.*--accept-loss"):
        nightly.run()
    nightly.run(accept_loss=True)
    nightly.run()


def _one_part(router):
    router._undecoded = router._intake.take(100, 0.02)
    return router._decode_part() if router._undecoded else []


def test_a_topic_in_use_that_goes_while_no_worker_runs_is_reported_once(nightly, sky, caplog):
    finished = f"{nightly.name}.night0"
    nightly.create_input(finished)
    nightly.writer.produce(finished, sky.payloads[0], timestamp=now_ms() - 2 * QUIET_MS)
    nightly.send(sky.payloads[1:], nightly.night)
    nightly.run()
    nightly.delete_topics(finished, nightly.night)
    assert "WARN input    Alerts may have been lost" in nightly.command("check").stdout
    with nightly.running() as monitor:
        assert b"possible_losses_total 1.0" in monitor.exposition()
    nightly.run()
    (doubt,) = doubts(caplog)
    assert f"{nightly.night} has been deleted" in doubt


@pytest.mark.parametrize("more", [0, 5], ids=["all was read", "more came"])
def test_a_topic_that_goes_while_its_reader_is_dead_is_judged_by_another_worker(
    nightly, sky, caplog, monkeypatch, more
):
    monkeypatch.setitem(vanished.GRACE_MS, "reading", 0)
    monkeypatch.setattr(vanished, "WATCHED_MS", 60_000)
    nightly.send(sky.payloads[:100], nightly.night)
    nightly.run()
    (mark,) = read_ledger(nightly.cluster, nightly.config.ledger).bookmarks.values()
    write_ledger(nightly.writer, nightly.config.ledger, [replace(mark, reader="reading")])
    nightly.send(sky.payloads[100 : 100 + more], nightly.night)
    # It is never polled, so the partition stays the dead worker's.
    with closing(Intake(nightly.cluster, nightly.cluster, nightly.config)) as other:
        other.join()
        eventually(lambda: other._last_look.sights)
        nightly.delete_topics(nightly.night)
        eventually(lambda: other.watch() or not read_ledger(nightly.cluster, nightly.config.ledger).bookmarks)
    assert len(doubts(caplog)) == bool(more)


def test_an_absence_longer_than_the_retention_is_reported(nightly, caplog):
    nightly.create_input(nightly.night)
    nightly.alter(nightly.night, {"retention.ms": 2 * QUIET_MS})
    nightly.run()
    for days in (1, 3):
        write_ledger(nightly.writer, nightly.config.ledger, [Watch(now_ms() - days * QUIET_MS)])
        nightly.run()
    (doubt,) = doubts(caplog)
    assert "for 72.0 hours, and its cluster keeps messages for 48.0" in doubt


@pytest.mark.parametrize("sent", [50, 500], ids=["shorter", "longer"])
def test_a_topic_replaced_between_two_polls_is_read_from_its_start(nightly, sky, monkeypatch, sent):
    step, asleep = stage.Router.step, []
    monkeypatch.setattr(
        stage.Router, "step", lambda router: asleep.append(time.sleep(0.02)) if asleep else step(router)
    )
    nightly.send(sky.payloads[:100], nightly.night)
    with nightly.running() as monitor:
        eventually(lambda: sum(monitor.outcomes().values()) == 100)
        asleep.append(None)
        eventually(lambda: len(asleep) > 1)
        nightly.delete_topics(nightly.night)
        del nightly.writer
        nightly.send(sky.payloads[100 : 100 + sent], nightly.night)
        monkeypatch.setattr(stage.Router, "step", step)
        eventually(lambda: sum(monitor.outcomes().values()) - monitor.outcomes()["duplicate"] == 100 + sent)
    nightly.send(sky.payloads[100 + sent :], nightly.night)
    nightly.run()
    assert sky.audit(nightly.records()) == Audit()
    assert len(read_ledger(nightly.cluster, nightly.config.ledger).bookmarks) == 1


def test_an_offset_committed_in_the_belief_that_a_topic_was_the_old_one_does_not_count(nightly, sky):
    """As when a worker has read on across a replacement, and is killed before it notices."""
    nightly.send(sky.payloads, nightly.night)
    group = nightly.cluster.consumer({})
    group.commit(offsets=[TopicPartition(nightly.night, 0, 300, f"{LABEL}older")], asynchronous=False)
    group.close()
    assert sum(nightly.run().values()) == 600
