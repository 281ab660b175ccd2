"""Dead letters through the router again, such as after a missing schema has been supplied.

They are decoded here and written straight to the routed topic, so nothing is written to the input cluster.
"""

from collections import Counter
from collections.abc import Iterable

from broker.alerts import RegistryDown
from broker.config.deployment import Config
from broker.core.batch import Reason
from broker.errors import BrokerError
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.streams import Writer
from broker.kafka.router.dispatch import decode, route
from broker.kafka.router.keys import SchemaKeys
from broker.kafka.topics.dead_letters import DeadLetter
from broker.kafka.topics.messages import Formats
from broker.kafka.topics.setup import prepare_topics

SENT = "sent on"
CUT = "failed a cut"
UNREADABLE = "still unreadable"
TOO_LARGE = "too large to have been kept"


def resend(cluster: Cluster, config: Config, letters: Iterable[DeadLetter]) -> Counter[str]:
    """Counts the letters by what became of them. One that can now be read is removed, after it is routed."""
    pipeline = config.load_pipeline()
    topics = prepare_topics(cluster, config, pipeline.model.survey)
    writer, formats, fates = Writer(cluster), Formats(pipeline.model.survey), Counter[str]()
    keys = SchemaKeys(lambda: Cluster(config.input_properties()), config.input)
    for letter in letters:
        if not letter.whole:
            fates[TOO_LARGE] += 1
            continue
        try:
            key = keys.one(letter.topic, letter.input_key, letter.payload)
            alerts, unreadable, _ = decode(pipeline, [letter.payload], [letter.timestamp], keys=[key])
        except RegistryDown as error:
            raise BrokerError(f"{error}. The remaining letters are untouched; try again later.") from None
        route(alerts, writer, formats, config.routed, topics.partitions)
        writer.flush()
        if not unreadable:
            writer.produce(config.dead_letters, None, letter.key)
        fates[UNREADABLE if unreadable else SENT if Reason.NONE in alerts.heads["reason"] else CUT] += 1
    writer.flush()
    return fates
