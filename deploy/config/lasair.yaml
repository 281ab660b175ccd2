# Rubin light curves from a filter of yours at Lasair. See docs/brokers/lasair.md.
name: snbroker-lasair
model: rubin

kafka:                                    # your cluster: results and state
  bootstrap.servers: localhost:9092

input:
  format: rubin
  broker: lasair
  topics: [lasair_2MyFilter]              # as on the filter's page
  kafka:                                  # Lasair's cluster
    bootstrap.servers: lasair-lsst-kafka.lsst.ac.uk:9092
    group.id: ${LASAIR_GROUP}

output:
  topic: lasair-classifications
