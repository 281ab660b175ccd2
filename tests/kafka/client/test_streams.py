from broker.kafka.client.offsets import places_of
from broker.kafka.client.streams import Writer
from tests.kafka.fixtures import NEEDS_KAFKA

pytestmark = NEEDS_KAFKA


def test_the_first_writes_to_a_new_topic_all_arrive(deployment):
    """With several requests in flight, about one such topic in five came out short."""
    deployment.settings["new_topics"]["partitions"] = 12
    for number in range(15):
        writer, topic = Writer(deployment.cluster), f"{deployment.input}{number}"
        deployment.create_input(topic)
        for index in range(48):
            writer.produce(topic, bytes(300_000), partition=11 - index // 12)
        writer.flush()
        assert sum(deployment.cluster.ends(places_of(topic, 12)).values()) == 48
