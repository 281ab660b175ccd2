"""Workers and three servers under a seeded series of faults, and an audit of what was published."""

import json
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from confluent_kafka.admin import NewTopic

from broker.kafka.client.offsets import places_of
from broker.kafka.topics.dead_letters import read_dead_letters
from tests.kafka.deployment import eventually
from tests.kafka.nights import MODEL, MadeNights

INPUT_PARTITIONS = 4
NIGHTS_KEPT = 2
SESSION_SECONDS = 2.5
FROZEN_SERVER_SECONDS = 10
SEND_SECONDS = 3.0  # each fault falls within a night's alerts, sent over this long


class FaultTrial:
    """Each public method that takes no argument is a fault, and falls in a night with a topic of its own."""

    def __init__(self, deployment, cluster, objects, seed, module=("broker.cli",), outage_seconds=5):
        self._deployment, self._cluster, self._module = deployment, cluster, module
        self._random, self._nights = random.Random(seed), MadeNights(objects, seed)
        self._outage_seconds = outage_seconds
        self._bad, self._topics, self._last_night = [], [], []
        self._workers, self._ended, self._all = [], [], []
        self._offsets = deployment.cluster.consumer({})
        self.sent = self.caught_restoring = 0
        timeout_ms = int(SESSION_SECONDS * 1000)
        deployment.settings["kafka"] |= {
            "session.timeout.ms": timeout_ms,
            "transaction.timeout.ms": timeout_ms,
            "topic.metadata.refresh.interval.ms": 500,
        }
        deployment.settings |= {
            "model": MODEL,
            "input": {"format": "ztf", "topics": f"^{deployment.name}_night[0-9]+$"},
            "checkpoint_seconds": 2,
            "new_topics": {"partitions": 2 * INPUT_PARTITIONS},
        }
        self._likely = deployment.add_filter("likely", "p_Ia > 0.2")
        self._first = deployment.add_filter("first", "n_detections >= 5", once=True)

    def run(self, faults, on_fault=lambda fault: None):
        """Returns counts of what went wrong. Raises if a worker gives up."""
        deployment = self._deployment
        deployment.run()  # makes the topics
        self._add_topic(0)
        self.add()
        self.add()
        deployment.alter(deployment.config.state, {"segment.ms": 1000, "min.cleanable.dirty.ratio": 0})
        with ThreadPoolExecutor(1) as sender, closing(self._offsets):
            for night, fault in enumerate(faults):
                payloads = self._stream(night)
                self._wait_for_workers()
                self._delete_old_topics()
                self._add_topic(night + 1)  # so that workers find it in the midst of this night
                sending = sender.submit(self._send, self._topics[-2], payloads)
                time.sleep(self._random.uniform(0.3, 0.9) * SEND_SECONDS)
                on_fault(fault)
                getattr(self, fault)()
                sending.result()
        self._workers.append(last := self._start("--exit-when-idle", 0))
        assert last.wait() == 0, last.log
        for worker in self._workers + self._ended:
            assert worker.stop() == 0, worker.log
        return self._audit()

    @property
    def errors(self):
        """What the workers logged as errors."""
        lines = (
            line for worker in self._all for line in worker.log.splitlines() if '"level": "error"' in line
        )
        return Counter(json.loads(line)["message"] for line in lines)

    def add(self):
        self._workers.append(self._start())

    def remove(self):
        if len(self._workers) == 1:
            self.add()
            self._wait_for_workers()
        self._ended.append(self._take_one())
        self._ended[-1].process.terminate()

    def kill(self):
        self._take_one().kill()
        self.add()

    def freeze(self):
        """For longer than its session and its transaction, so that it wakes as a zombie."""
        with _frozen(self._random.choice(self._workers)):
            time.sleep(SESSION_SECONDS + 2.5)

    def kill_restoring(self):
        self._start_and_catch_restoring().kill()

    def remove_restoring(self):
        self._ended.append(self._start_and_catch_restoring())
        self._ended[-1].process.terminate()

    def rebalance_restoring(self):
        """Its partitions change while it restores: it is held there while another worker leaves."""
        with _frozen(worker := self._start_and_catch_restoring()):
            self._ended.append(self._take_one())
            self._ended[-1].process.terminate()
            time.sleep(0.7)
        self._workers.append(worker)

    def kill_server(self):
        """It comes back only when the workers have gone on without it."""
        self._cluster.kill(self._random.randint(1, 3))
        self._go_on_and_heal()

    def kill_server_restoring(self):
        self._take_one().kill()
        with _frozen(worker := self._start_and_catch_restoring()):
            self._cluster.kill(self._random.randint(1, 3))
        self._workers.append(worker)
        self._go_on_and_heal()

    def freeze_server(self):
        """Its connections stay open and silent, and it wakes up believing that it still leads."""
        with _frozen(self._cluster.servers[self._random.randint(1, 3)]):
            time.sleep(FROZEN_SERVER_SECONDS)
        self._cluster.wait_until_settled()

    def rolling_restart(self):
        for number, server in self._cluster.servers.items():
            server.stop()
            self._cluster.start(number)

    def outage(self):
        self._cluster.kill()
        time.sleep(self._outage_seconds)
        self._cluster.start()

    def _go_on_and_heal(self):
        self._cluster.wait_until_settled()
        self._wait_for_workers()
        self._cluster.start()

    def _wait_for_workers(self):
        for worker in self._workers:
            worker.wait_until_ready()

    def _start(self, *arguments):
        self._all.append(self._deployment.start(*arguments, module=self._module))
        return self._all[-1]

    def _take_one(self):
        worker = self._workers.pop(self._random.randrange(len(self._workers)))
        assert worker.process.poll() is None, worker.log
        return worker

    def _start_and_catch_restoring(self):
        worker = self._start()
        eventually(lambda: '"Restoring"' in worker.log or worker.process.poll() is not None, every=0.002)
        assert worker.process.poll() is None, worker.log
        self.caught_restoring += not worker.events("Restored")
        return worker

    def _stream(self, night):
        """In time order, but for repeats from this night and the last, and bad messages, put anywhere."""
        payloads, bad = self._nights.next_night(), [b"bad message %d %d" % (night, n) for n in range(3)]
        extras = [*self._random.sample(self._last_night + payloads, len(payloads) // 20), *bad]
        placed = [
            *enumerate(payloads),
            *((self._random.uniform(0, len(payloads)), extra) for extra in extras),
        ]
        self._bad += bad
        self._last_night, self.sent = payloads, self.sent + len(placed)
        return [payload for _, payload in sorted(placed)]

    def _delete_old_topics(self):
        """Old nights go only once they are read: anything else is a loss that no broker could prevent."""
        cluster = self._deployment.cluster
        for topic in self._topics[:-NIGHTS_KEPT]:
            places = places_of(topic, INPUT_PARTITIONS)
            if cluster.committed(self._offsets, places) == cluster.ends(places):
                self._deployment.delete_topics(topic)
                self._topics.remove(topic)

    def _add_topic(self, night):
        cluster, new = self._deployment.cluster, f"{self._deployment.name}_night{night}"
        cluster.admin.create_topics([NewTopic(new, INPUT_PARTITIONS)])[new].result()
        eventually(lambda: new in cluster.partition_counts())
        self._topics.append(new)

    def _send(self, topic, payloads, parts=60):
        writer, size = self._deployment.writer, -(-len(payloads) // parts)
        for start in range(0, len(payloads), size):
            for index, payload in enumerate(payloads[start : start + size], start):
                writer.produce(topic, payload, partition=index % INPUT_PARTITIONS)
            time.sleep(SEND_SECONDS / parts)
        writer.flush()

    def _audit(self):
        deployment = self._deployment
        records = deployment.records()
        firsts = {}
        for record in records:
            if record["n_detections"] >= 5:
                firsts.setdefault(record["object_id"], record)
        likely = [record for record in records if record["probabilities"]["Ia"] > 0.2]
        assert firsts and likely
        letters = read_dead_letters(deployment.cluster, deployment.config.dead_letters)
        return self._nights.audit(records)._asdict() | {
            "filter_differences": _differences(likely, deployment.records(self._likely)),
            "once_filter_differences": _differences(firsts.values(), deployment.records(self._first)),
            "dead_letter_differences": _differences(self._bad, [letter.payload for letter in letters]),
        }


@contextmanager
def _frozen(program):
    program.process.send_signal(signal.SIGSTOP)
    yield
    program.process.send_signal(signal.SIGCONT)


def _differences(expected, found):
    expected, found = Counter(map(repr, expected)), Counter(map(repr, found))
    return (expected - found).total() + (found - expected).total()
