# See docs/configuration.md. Keys of the Secret "snbroker" can be used here as ${NAME}.
model: ztf
kafka:
  bootstrap.servers: kafka:9092
input:
  format: ztf
  topics: [ztf_alerts]
http:
  host: 0.0.0.0 # for the probes; the service is not exposed outside the cluster
  peers: ["snbroker:9108"]
