# Supernova candidates from ZTF's public stream. See docs/surveys.md.
name: snbroker-ztf
model: ztf

kafka:                                    # your cluster: results and state
  bootstrap.servers: kafka.example.org:9092

input:
  format: ztf
  topics: ['^ztf_[0-9]{8}_programid1$']   # each night's topic is picked up as it appears
  kafka:                                  # the survey's cluster, or a broker's copy of it
    bootstrap.servers: ztf.example.org:9092

output:
  topic: ztf-classifications

filters:
  - name: young-ia
    topic: ztf-young-ia
    where: [p_Ia > 0.8, age_days < 10, dec > -30]
    once: true
