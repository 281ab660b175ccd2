# Transients from Rubin's stream, with SCRAM on both clusters. See docs/surveys.md.
name: snbroker-rubin
model: rubin

kafka:                                    # your cluster: results and state
  bootstrap.servers: kafka.example.org:9093
  security.protocol: SASL_SSL
  sasl.mechanism: SCRAM-SHA-512
  sasl.username: snbroker
  sasl.password: ${KAFKA_PASSWORD}        # or ${file:/run/secrets/kafka-password}
  # ssl.ca.location: /etc/snbroker/ca.pem # if the system does not trust its certificate

input:
  format: rubin
  topics: ['^lsst-alerts-v[0-9.]+$']      # the topic is renamed with each major schema
  schemas: https://schemas.rubin.example.org   # a schema registry, or a folder
  kafka:                                  # the survey's cluster
    bootstrap.servers: rubin.example.org:9094
    security.protocol: SASL_PLAINTEXT
    sasl.mechanism: SCRAM-SHA-512
    sasl.username: ${RUBIN_USER}
    sasl.password: ${RUBIN_PASSWORD}
    group.id: ${RUBIN_USER}-snbroker      # for a cluster that ties groups to the user's name

cuts:
  min_reliability: 0.5

new_topics:
  partitions: 45                          # the most workers that can share the scoring; fixed once made

output:
  topic: rubin-classifications
  format: avro

filters:
  - name: ia
    topic: rubin-ia
    where: [p_Ia > 0.8, n_detections >= 3]
    once: true
