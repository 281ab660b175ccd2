"""Keeping two configurations from running under one name, where each would get a part of the alerts."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from uuid import uuid4

from confluent_kafka import KafkaException
from msgspec.structs import replace

from broker.config.deployment import Config
from broker.errors import BrokerError
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.connection import NoAnswer
from broker.kafka.client.streams import Writer
from broker.kafka.topics.ledger import Claim, read_ledger, write_ledger


class Claimant:
    """The ledger's last claim says what the members of the scorer's group are wired to."""

    def __init__(self, own: Cluster, source: Cluster, config: Config) -> None:
        self._own, self._config = own, config
        with source.explained():
            input_cluster = source.metadata().cluster_id or ""
        wiring = {
            "input.topics": ", ".join(sorted(config.input.subscription)),
            "input.format": config.input.format,
            "input.kafka": f"cluster {input_cluster}, group {config.input_properties()['group.id']}",
            "output.topic": config.output.topic,
            "output.format": config.output.format,
        }
        if config.input.broker:
            wiring["input.broker"] = config.input.broker
        self._claim = Claim(wiring, tuple(config.output_topics), "")
        self._known: list[Claim] = []

    def ask(self, seconds: float = 0, on_wait: Callable[[], None] = lambda: None) -> None:
        """Raises BrokerError if workers that are wired otherwise are still in the group after this long."""
        deadline = time.monotonic() + seconds
        while True:
            self._known = self._claims()
            if not self._known or self._known[-1].wiring == self._claim.wiring:
                return
            if not self._own.has_members(self._config.scorer_group):
                return
            if time.monotonic() >= deadline:
                raise self._refusal(self._known[-1])
            on_wait()
            time.sleep(0.5)

    def stake(self) -> None:
        """Call it on joining the group, before any work. Of two that asked at once, the first wins."""
        self._refuse_newcomers(self._claims())
        claim, writer = replace(self._claim, nonce=uuid4().hex), Writer(self._own)
        write_ledger(writer, self._config.ledger, [claim])
        claims = self._claims()
        own_at = next((at for at, each in enumerate(claims) if each.key == claim.key), len(claims))
        try:
            self._refuse_newcomers(claims[:own_at])
        except BrokerError:
            write_ledger(writer, self._config.ledger, [], removed=[claim])
            raise
        self._known = claims

    def shared_outputs(self) -> Iterator[str]:
        """A warning for each output topic that running workers of another name write too."""
        topics = self._own.describe(lambda topic: topic.endswith((".ledger", ".routed")))
        names = [topic.removesuffix(".routed") for topic in topics if topic.endswith(".routed")]
        for name in set(names) - {self._config.name}:
            with suppress(BrokerError, KafkaException, NoAnswer):
                other = replace(self._config, name=name)
                if other.ledger in topics and topics[other.ledger].readable:
                    yield from self._shared_with(other)

    def _shared_with(self, other: Config) -> Iterator[str]:
        cluster = self._own.impatient()
        if cluster.has_members(other.scorer_group):
            for claim in read_ledger(cluster, other.ledger).claims[-1:]:
                for topic in sorted(set(claim.outputs) & set(self._claim.outputs)):
                    yield (
                        f"Workers named {other.name!r} write to {topic} too, so an alert that both read has "
                        "two records there. Give each name its own output and filter topics."
                    )

    def _claims(self) -> list[Claim]:
        return read_ledger(self._own, self._config.ledger).claims

    def _refuse_newcomers(self, claims: list[Claim]) -> None:
        for claim in claims:
            if claim.wiring != self._claim.wiring and claim not in self._known:
                raise self._refusal(claim)

    def _refusal(self, other: Claim) -> BrokerError:
        ours, theirs = self._claim.wiring, other.wiring
        differences = "; ".join(
            f"`{key}` is {theirs.get(key, 'unset')} there and {ours.get(key, 'unset')} here"
            for key in ours | theirs
            if theirs.get(key) != ours.get(key)
        )
        return BrokerError(
            f"Workers named {self._config.name!r} are running with another configuration: {differences}. "
            "Each would get only a part of the alerts. To run both, give this one a `name` of its own. "
            "To replace them, stop them all first."
        )
