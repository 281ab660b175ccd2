"""Our topics: the settings that each needs, and the checks that a worker makes of them."""

from collections.abc import Mapping
from typing import NamedTuple

from broker.alerts.avro.faults import MAX_MESSAGE_BYTES
from broker.config.deployment import Config
from broker.errors import BrokerError
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.streams import Writer
from broker.kafka.topics.creation import Topic, await_topics, create_topics
from broker.kafka.topics.ledger import TopicLayout, read_ledger, write_ledger
from broker.kafka.topics.loss import declare_loss
from broker.kafka.topics.messages import other_survey
from broker.portal.dates import DAY_MS, HOUR_MS
from broker.portal.journal.entries import MAX_INTERNAL_BYTES
from broker.surveys import Survey

DEAD_LETTER_BYTES = 8_000_000  # the most that the usual hosted clusters allow
_BATCH_OVERHEAD_BYTES = 1024
# Only closed segments are compacted or freed, so they are kept short.
_SHORT_SEGMENTS = {"segment.bytes": str(64 * 2**20), "segment.ms": str(4 * HOUR_MS)}


class Topics(NamedTuple):
    """What a worker needs to know of topics that are in order."""

    partitions: int  # of the routed and the state topic
    ids: Mapping[str, str]  # of each of our topics, by name
    dead_letter_bytes: int


def own_topics(config: Config) -> list[Topic]:
    # Routed messages never age out: the scorer deletes those that a checkpoint has made needless.
    kept = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
    compacted = {"cleanup.policy": "compact"}
    letters = {
        "cleanup.policy": "compact,delete",
        "retention.ms": str(30 * DAY_MS),
        "max.message.bytes": str(DEAD_LETTER_BYTES),
    }
    days = config.new_topics.retention_days
    records = {"retention.ms": "-1" if days == "forever" else str(round(days * DAY_MS))}
    return [
        Topic(config.routed, kept, _SHORT_SEGMENTS),
        Topic(config.state, compacted, _SHORT_SEGMENTS | {"min.cleanable.dirty.ratio": "0.25"}),
        Topic(config.ledger, compacted, _SHORT_SEGMENTS, partitions=1),
        Topic(config.dead_letters, preferred=letters, partitions=1),
        Topic(config.journal, {"cleanup.policy": "delete"}, records, partitions=1),
        *(Topic(name, preferred=records) for name in config.output_topics),
    ]


def input_topic(name: str, large: bool = False) -> Topic:
    return Topic(name, preferred={"max.message.bytes": str(MAX_MESSAGE_BYTES)} if large else {})


def prepare_topics(cluster: Cluster, config: Config, survey: Survey, accept_loss: bool = False) -> Topics:
    """Create what is missing, and raise BrokerError for anything that delivery could not rest on."""
    cluster.require_group()  # a new cluster has no coordinator until enough of its servers have started
    layout = read_ledger(cluster, config.ledger).layout
    counts = cluster.partition_counts((config.routed, config.state) if layout else ())
    check_layout(layout, counts, config, survey, accept_loss)
    partitions = layout.partitions if layout else counts.get(config.routed) or counts.get(config.state)
    wanted = [
        topic._replace(partitions=partitions) if topic.name in (config.routed, config.state) else topic
        for topic in own_topics(config)
    ]
    if config.makes_input:
        wanted += map(input_topic, config.input.names)
    counts = create_topics(cluster, wanted, config.new_topics)
    check_layout(layout, counts, config, survey)
    limits = check_settings(cluster, own_topics(config))
    if layout is None:
        layout = TopicLayout(survey.name, survey.bands, counts[config.routed])
        write_ledger(Writer(cluster), config.ledger, [layout])
    found = await_topics(cluster, limits, lambda: cluster.describe(limits.__contains__))
    ids = {name: facts.id for name, facts in found.items()}
    return Topics(counts[config.routed], ids, limits[config.dead_letters])


def check_layout(
    layout: TopicLayout | None,
    counts: Mapping[str, int],
    config: Config,
    survey: Survey,
    accept_loss: bool = False,
) -> None:
    if layout and (layout.survey, layout.bands) != (survey.name, survey.bands):
        raise other_survey(layout.survey, survey)
    expected = layout.partitions if layout else counts.get(config.routed)
    for topic in (config.routed, config.state):
        if layout and topic not in counts:
            declare_loss(f"The topic {topic} has been deleted, and light curves with it", accept_loss)
        elif expected and counts.get(topic, expected) != expected:
            raise changed_partitions(topic, counts[topic], expected)


def changed_partitions(topic: str, count: int, expected: int) -> BrokerError:
    return BrokerError(
        f"The topic {topic} has {count} partitions and must have {expected}: an object's light curve is "
        "found by its partition. Kafka cannot take partitions away, so start afresh under another `name`."
    )


def check_settings(cluster: Cluster, topics: list[Topic]) -> dict[str, int]:
    """Returns the size of the largest message that each topic takes."""
    limits = {}
    for topic in topics:
        settings = cluster.settings(topic.name)
        limits[topic.name] = min(int(settings.get("max.message.bytes", 2**20)), MAX_MESSAGE_BYTES)
        wrong = {key: value for key, value in topic.required.items() if settings.get(key, value) != value}
        if limits[topic.name] < MAX_INTERNAL_BYTES + _BATCH_OVERHEAD_BYTES:
            wrong["max.message.bytes"] = str(2**20)
        if wrong:
            found = ", ".join(f"{key}={settings[key]}" for key in wrong)
            cure = ",".join(f"{key}={value}" for key, value in wrong.items())
            raise BrokerError(
                f"The topic {topic.name} has {found}, which would lose data. Set it right with: "
                f"kafka-configs.sh --bootstrap-server SERVER --alter --topic {topic.name} --add-config {cure}"
            )
    return limits
