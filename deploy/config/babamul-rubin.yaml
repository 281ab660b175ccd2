# Rubin alerts from Babamul. See docs/brokers/babamul.md.
name: snbroker-babamul-rubin
model: rubin

kafka:                                    # your cluster: results and state
  bootstrap.servers: localhost:9092

input:
  format: rubin
  broker: babamul
  topics: ['^babamul\.lsst\..*\.(hosted|hostless|unknown)$']
  kafka:                                  # Babamul's cluster
    bootstrap.servers: kaboom.caltech.edu:9093
    security.protocol: SASL_PLAINTEXT
    sasl.mechanism: SCRAM-SHA-512
    sasl.username: ${BABAMUL_KAFKA_USERNAME}
    sasl.password: ${BABAMUL_KAFKA_PASSWORD}
    group.id: ${BABAMUL_KAFKA_USERNAME}-snbroker-rubin

output:
  topic: babamul-rubin-classifications
