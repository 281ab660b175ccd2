name: tutorial
model: ztf
kafka:
  bootstrap.servers: 127.0.0.1:9092
input:
  topics: tutorial-alerts
output:
  topic: tutorial-records
new_topics:
  partitions: 1                        # enough for one worker
filters:
  - name: rising-ia
    topic: tutorial-rising-ia
    where: [p_Ia > 0.6, mag < 18.5, phase_days < 0, n_detections >= 8]
    once: true                         # only the first time that an object passes
    notify: ["json://127.0.0.1:8099"]  # where inbox.py listens
