# Rubin alerts from Fink's livestream. See docs/brokers/fink.md.
name: snbroker-fink-rubin
model: rubin

kafka:                                    # your cluster: results and state
  bootstrap.servers: localhost:9092

input:
  format: rubin
  broker: fink
  topics: [fink_sn_near_galaxy_candidate_lsst]
  kafka:                                  # Fink's cluster
    bootstrap.servers: kafka-lsst.fink-broker.org:24499
    group.id: ${FINK_GROUP}
    # Only if Fink gave you a password:
    # security.protocol: SASL_PLAINTEXT
    # sasl.mechanism: SCRAM-SHA-512
    # sasl.username: ${FINK_USER}
    # sasl.password: ${FINK_PASSWORD}

output:
  topic: fink-rubin-classifications
