from tests.kafka.fixtures import deployment, kafka, local_kafka  # noqa: F401
