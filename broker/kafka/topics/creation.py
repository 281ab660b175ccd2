"""Creating topics with as many replicas as the cluster can hold, and with the settings that it allows."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ClusterMetadata, NewTopic  # type: ignore[attr-defined]

from broker.config.deployment import NewTopics
from broker.errors import BrokerError
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.connection import CALL_SECONDS

log = logging.getLogger(__name__)

T = TypeVar("T")

USUAL_REPLICAS = 3
# A cluster that does not let these be set has them anyway; the check that follows creation makes sure.
_KAFKA_DEFAULTS = {"cleanup.policy": "delete", "retention.bytes": "-1"}
_SETTING_REFUSED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)


class Topic(NamedTuple):
    name: str
    required: Mapping[str, str] = {}
    preferred: Mapping[str, str] = {}  # set on creation if the cluster allows, and the operator's to change
    partitions: int | None = None


def create_topics(cluster: Cluster, topics: list[Topic], how: NewTopics) -> dict[str, int]:
    """Create those that are missing. Returns the partition counts of all the cluster's topics."""
    counts = cluster.partition_counts()
    for warning in try_creating(cluster, [topic for topic in topics if topic.name not in counts], how):
        log.warning("%s", warning)
    return await_topics(cluster, [topic.name for topic in topics], cluster.partition_counts)


def await_topics(cluster: Cluster, names: Collection[str], ask: Callable[[], dict[str, T]]) -> dict[str, T]:
    """The first answer that has all these topics."""
    started = time.monotonic()
    while not (found := ask()).keys() >= set(names):
        cluster.wait(started, "new topics have not appeared yet")
        time.sleep(0.05)
    return found


def try_creating(
    cluster: Cluster, topics: list[Topic], how: NewTopics, validate_only: bool = False
) -> list[str]:
    """Returns a warning for each topic that has to do without some settings."""
    warnings = []
    for topic in topics:
        replicas = how.replicas or _possible_replicas(cluster, topic.name)
        attempt = partial(_attempt, cluster, topic.name, topic.partitions or how.partitions, replicas)
        wanted = {"min.insync.replicas": str(max(1, replicas - 1)), **topic.preferred, **topic.required}
        settings, error = wanted, attempt(wanted, validate_only)
        if error and error.code() in _SETTING_REFUSED:
            needed = dict(topic.required.items() - _KAFKA_DEFAULTS.items())
            settings = {
                key: value for key, value in wanted.items() if not attempt(needed | {key: value}, True)
            }
            if error := attempt(settings := settings | needed, validate_only):
                error = attempt(settings := needed, validate_only)
        if error:
            needs = "".join(f", {key}={value}" for key, value in topic.required.items())
            raise BrokerError(
                f"Could not create the topic {topic.name}. {cluster.explain(error)} "
                f"Or have it created with partitions={topic.partitions or how.partitions}{needs}."
            )
        if refused := [f"{key}={value}" for key, value in wanted.items() if key not in settings]:
            warnings.append(f"The cluster refuses {', '.join(refused)}, so {topic.name} gets its defaults.")
    return warnings


def weaknesses(cluster: Cluster, topics: Iterable[str], how: NewTopics) -> Iterator[str]:
    """Warnings of topics that one server's death could rob of what it has acknowledged."""
    metadata = cluster.metadata()
    wanted = how.replicas or min(USUAL_REPLICAS, _known_servers(metadata))
    for topic in filter(metadata.topics.__contains__, topics):
        replicas = min(
            (len(each.replicas) for each in metadata.topics[topic].partitions.values()), default=wanted
        )
        settings = cluster.settings(topic) if replicas > 1 else {}
        risk = (
            f"A server's death can lose data from {topic}. Prevent it with: "
            f"kafka-configs.sh --bootstrap-server SERVER --alter --topic {topic} --add-config"
        )
        if replicas < wanted:
            yield (
                f"The topic {topic} has {replicas} of {wanted} replicas, so a server's death can lose data. "
                f"Add replicas with kafka-reassign-partitions.sh, and set min.insync.replicas={wanted - 1}."
            )
        elif replicas >= USUAL_REPLICAS and settings.get("min.insync.replicas") == "1":
            yield f"{risk} min.insync.replicas=2"
        if settings.get("unclean.leader.election.enable") == "true":
            yield f"{risk} unclean.leader.election.enable=false"


def _known_servers(metadata: ClusterMetadata) -> int:
    """Those that are up, and those that are down and hold a replica."""
    partitions = (each for topic in metadata.topics.values() for each in topic.partitions.values())
    return len(set(metadata.brokers).union(*(each.replicas for each in partitions)))


def _possible_replicas(cluster: Cluster, name: str) -> int:
    """The list of servers leaves out any that are down, but the controller counts them. So it is asked."""
    known = min(USUAL_REPLICAS, _known_servers(cluster.metadata()))
    for replicas in range(USUAL_REPLICAS, known, -1):
        if not _attempt(cluster, name, 1, replicas, {}, validate_only=True):
            return replicas
    return known


def _attempt(
    cluster: Cluster, name: str, partitions: int, replicas: int, settings: dict[str, str], validate_only: bool
) -> KafkaError | None:
    """Why the topic cannot be created so. That another worker has just created it is no error."""
    request = [NewTopic(name, partitions, replicas, config=settings)]
    create = partial(cluster.admin.create_topics, request_timeout=CALL_SECONDS, validate_only=validate_only)
    try:
        cluster.persist(lambda: create(request)[name].result())
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        return None if error.code() == KafkaError.TOPIC_ALREADY_EXISTS else error
    return None
