"""`snbroker check`: try everything that a worker needs, and change nothing."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import Message

from broker.alerts import RegistryDown
from broker.config.deployment import Config
from broker.errors import BrokerError
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.streams import PartitionReader
from broker.kafka.router.intake import Intake
from broker.kafka.router.keys import SchemaKeys
from broker.kafka.router.positions import all_places, find_input
from broker.kafka.router.vanished import absence, findings, orphans
from broker.kafka.scorer.outputs import Outputs
from broker.kafka.scorer.transactions import connect
from broker.kafka.topics.claims import Claimant
from broker.kafka.topics.creation import try_creating, weaknesses
from broker.kafka.topics.ledger import read_ledger
from broker.kafka.topics.loss import refuse_loss
from broker.kafka.topics.setup import check_layout, check_settings, own_topics
from broker.pipeline import Pipeline
from broker.portal.archive.database import ArchiveDown, Database
from broker.portal.dates import now_ms
from broker.portal.notify.receivers import receivers_of

_SAMPLE_MESSAGES = 20
_SAMPLE_SECONDS = 5.0


class Finding(NamedTuple):
    subject: str
    text: str
    error: BrokerError | None = None
    is_warning: bool = False


def check(config: Config) -> Iterator[Finding]:
    """A finding for each subject, but for those that rest on one that has failed."""
    checks, passed = _Checks(config), set[str]()
    steps: list[tuple[str, Callable[[], str], set[str]]] = [
        ("model", checks.model, set()),
        ("filters", checks.filters, {"model"}),
        ("portal", checks.portal, set()),
        ("cluster", checks.cluster, set()),
        ("topics", checks.topics, {"model", "cluster"}),
        ("input", checks.input, {"cluster"}),
        ("name", checks.name, {"input"}),
        ("alerts", checks.alerts, {"model", "input"}),
    ]
    for subject, step, needs in steps:
        if needs <= passed:
            try:
                text = step()
            except BrokerError as error:
                yield Finding(subject, str(error), error)
            else:
                passed.add(subject)
                yield Finding(subject, text)
            yield from (Finding(subject, warning, is_warning=True) for warning in checks.warnings)
            checks.warnings.clear()


class _Checks:
    """Each says what it found, or raises BrokerError."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.warnings: list[str] = []

    @cached_property
    def _pipeline(self) -> Pipeline:
        return self._config.load_pipeline()

    @cached_property
    def _own(self) -> Cluster:
        return Cluster(self._config.own_properties())

    @cached_property
    def _source(self) -> Cluster:
        return Cluster(self._config.input_properties())

    def model(self) -> str:
        model = self._pipeline.model
        return f"{model.label}, for {model.survey.name}: {', '.join(model.classes)}"

    def filters(self) -> str:
        Outputs(self._config, self._pipeline)
        return ", ".join(each.name for each in self._config.filters) or "none"

    def portal(self) -> str:
        """Sends no notification, and makes no archive."""
        receivers = receivers_of(self._config.filters)
        with closing(Database.of(self._config)) as database:
            try:
                if not database.path or database.path.exists():
                    with database.reading():
                        pass
            except ArchiveDown as error:
                self.warnings.append(str(error))
            except BrokerError:  # the portal will make or update it
                pass
        return f"the archive is {database.label}; URLs to notify: {len(receivers)}"

    def cluster(self) -> str:
        with self._own.explained():
            self._own.require_group()
            connect(self._own, f"{self._config.name}.check")
        return f"{self._own.label} answers, and allows transactions"

    def topics(self) -> str:
        config, cluster = self._config, self._own
        with cluster.explained():
            layout = read_ledger(cluster, config.ledger).layout
            counts = cluster.partition_counts((config.routed, config.state) if layout else ())
            check_layout(layout, counts, config, self._pipeline.model.survey)
            check_settings(cluster, [topic for topic in own_topics(config) if topic.name in counts])
            missing = [topic for topic in own_topics(config) if topic.name not in counts]
            self.warnings += try_creating(cluster, missing, config.new_topics, validate_only=True)
            self.warnings += weaknesses(
                cluster, [topic.name for topic in own_topics(config)], config.new_topics
            )
        if missing:
            return f"`run` will create {', '.join(topic.name for topic in missing)}"
        return f"in order, with {counts[config.routed]} partitions to share among workers"

    def input(self) -> str:
        config = self._config
        with self._own.explained():
            ledger = read_ledger(self._own, config.ledger)
        with self._source.explained():
            self._source.require_group()
            topics, now = find_input(self._source, config.input), now_ms()
            losses, doubts = findings(
                ((mark, now) for mark in orphans(ledger, topics, config.input)), topics, {}
            )
            if losses:
                refuse_loss(losses[0])
            doubts += filter(None, [absence(self._source, config.input, ledger, topics, now)])
            self.warnings += (f"Alerts may have been lost. {doubt}." for doubt in doubts)
            with closing(Intake(self._source, self._own, config)) as intake:
                backlog = intake.backlog()
        missing = [name for name in config.input.names if name not in topics]
        if config.makes_input and missing:
            return f"`run` will create {', '.join(missing)}"
        if missing or not topics:
            raise BrokerError(
                f"{self._source.label} has no topic {', '.join(missing or config.input.patterns)} that we "
                "may read. A worker would wait for one."
            )
        return f"{len(topics)} topic{'s' * (len(topics) > 1)}, with {backlog:,} messages to be read"

    def name(self) -> str:
        with self._own.explained():
            claimant = Claimant(self._own, self._source, self._config)
            claimant.ask()
            self.warnings += claimant.shared_outputs()
        return f"no other configuration runs as {self._config.name!r}"

    def alerts(self) -> str:
        with self._source.explained():
            messages = self._sample()
        payloads = list(map(Message.value, messages))
        try:
            keys = SchemaKeys(lambda: self._source, self._config.input).of(messages)
            alerts, unreadable, _ = self._pipeline.decode(payloads, keys=keys)
        except RegistryDown as error:
            raise BrokerError(str(error)) from None
        if unreadable and not alerts.size:
            raise BrokerError(f"None of {len(payloads)} recent messages can be read: {unreadable[0].cause}")
        if unreadable:
            self.warnings.append(f"Some messages would be dead letters: {unreadable[0].cause}")
        readable = len(payloads) - len(unreadable)
        return f"{readable} of {len(payloads)} recent messages can be read" if payloads else "none to try yet"

    def _sample(self) -> list[Message]:
        places = sorted(all_places(find_input(self._source, self._config.input)))
        oldest, ends = self._source.oldest(places), self._source.ends(places)
        filled = [place for place in places if ends[place] > oldest[place]][-4:]
        sample: list[Message] = []
        deadline = time.monotonic() + _SAMPLE_SECONDS
        with closing(PartitionReader(self._source)) as reader:
            for messages in reader.read({place: max(oldest[place], ends[place] - 5) for place in filled}):
                sample += messages
                if len(sample) >= _SAMPLE_MESSAGES or time.monotonic() > deadline:
                    break
        return sample[:_SAMPLE_MESSAGES]
