# ELAsTiCC alerts on one cluster, answered with its broker classification record. See docs/surveys.md.
name: snbroker-elasticc
model: plasticc

kafka:
  bootstrap.servers: kafka.example.org:9092

input:
  format: elasticc
  topics: [elasticc-alerts]
  # schemas: /etc/snbroker/elasticc       # only for messages that are bare records

output:
  topic: elasticc-classifications
  format: elasticc
