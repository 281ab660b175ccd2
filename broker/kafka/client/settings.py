"""The clients' properties. A user's own replace the defaults, and never those in CONSUMER and PRODUCER."""

from broker.alerts.avro.faults import MAX_MESSAGE_BYTES

SESSION_MS = 10_000

DEFAULTS = {
    "client.id": "snbroker",
    "log_level": 2,  # errors come through the callback
    "reconnect.backoff.max.ms": 2000,
    "retry.backoff.ms": 10,
    "socket.keepalive.enable": True,
}
CONSUMER_DEFAULTS = {
    "fetch.queue.backoff.ms": 10,  # the client's 1000 stalls a fast consumer
    "fetch.wait.max.ms": 100,
    "fetch.max.bytes": 64 * 2**20,  # 1 MB for every partition: with less, the first ones starve the rest
    "queued.max.messages.kbytes": 32_768,
    "queued.min.messages": 32_768,
    "session.timeout.ms": SESSION_MS,
    "heartbeat.interval.ms": 500,
    "topic.metadata.refresh.interval.ms": 5000,
}
CONSUMER = {
    "enable.auto.commit": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
}
PRODUCER_DEFAULTS = {"linger.ms": 50, "batch.num.messages": 100_000}
# Every writer flushes after each batch, which is what bounds the queue.
PRODUCER = {
    "enable.idempotence": True,
    # A partition that has not yet heard from a producer takes any sequence number. If it refused the first
    # request and took the second, the client would count both as delivered, in a transaction too.
    "max.in.flight.requests.per.connection": 1,
    "allow.auto.create.topics": False,
    "message.max.bytes": MAX_MESSAGE_BYTES,
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": 2**31 - 1,
}

USUAL_PROPERTIES = (
    "bootstrap.servers", "client.id", "compression.type", "group.id", "sasl.mechanism", "sasl.password",
    "sasl.username", "security.protocol", "session.timeout.ms", "ssl.ca.location", "ssl.certificate.location",
    "ssl.key.location", "ssl.key.password", "transaction.timeout.ms",
)  # fmt: skip
