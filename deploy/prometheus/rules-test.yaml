# Run with: promtool test rules deploy/prometheus/rules-test.yaml
# Each test has a time or a worker for which its alert must stay quiet.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: one worker stops, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="snbroker", instance="a"}', values: 1x2 0x20}
      - {series: 'up{job="snbroker", instance="b"}', values: 1x9 0x13}
    alert_rule_test:
      - {eval_time: 4m, alertname: SnbrokerWorkerDown, exp_alerts: []}
      - eval_time: 6m
        alertname: SnbrokerWorkerDown
        exp_alerts:
          - exp_labels: {job: snbroker, instance: a, severity: warning}
            exp_annotations: {summary: "Worker a does not answer."}
      - {eval_time: 6m, alertname: SnbrokerDown, exp_alerts: []}
      - {eval_time: 12m, alertname: SnbrokerWorkerDown, exp_alerts: []}
      - eval_time: 12m
        alertname: SnbrokerDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No worker is running."}

  - name: the last worker leaves service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="snbroker", instance="a"}', values: 1x2 stale}
    alert_rule_test:
      - {eval_time: 2m, alertname: SnbrokerDown, exp_alerts: []}
      - eval_time: 5m
        alertname: SnbrokerDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No worker is running."}

  - name: a stuck worker and a slow restore
    interval: 1m
    input_series:
      - {series: 'snbroker_healthy{job="snbroker", instance="a"}', values: 1x2 0x20}
      - {series: 'snbroker_ready{job="snbroker", instance="a"}', values: 1x2 0x20}
      - {series: 'snbroker_healthy{job="snbroker", instance="b"}', values: 1x22}
      - {series: 'snbroker_ready{job="snbroker", instance="b"}', values: 0x22}
    alert_rule_test:
      - {eval_time: 2m, alertname: SnbrokerWorkerStuck, exp_alerts: []}
      - eval_time: 5m
        alertname: SnbrokerWorkerStuck
        exp_alerts:
          - exp_labels: {job: snbroker, instance: a, severity: critical}
            exp_annotations: {summary: "A loop of worker a has stopped turning."}
      - {eval_time: 9m, alertname: SnbrokerWorkerNotReady, exp_alerts: []}
      - eval_time: 20m
        alertname: SnbrokerWorkerNotReady
        exp_alerts:
          - exp_labels: {job: snbroker, instance: b, severity: warning}
            exp_annotations: {summary: "Worker b is still restoring or waiting for Kafka."}

  - name: endless rebalances and a crash loop
    interval: 1m
    input_series:
      - {series: 'snbroker_restores_total{job="snbroker", instance="a"}', values: 0+1x20}
      - {series: 'process_start_time_seconds{job="snbroker", instance="b"}', values: 0+60x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: SnbrokerRestoringOften, exp_alerts: []}
      - eval_time: 15m
        alertname: SnbrokerRestoringOften
        exp_alerts:
          - exp_labels: {job: snbroker, instance: a, severity: warning}
            exp_annotations: {summary: "Worker a keeps restarting or changing partitions."}
          - exp_labels: {job: snbroker, instance: b, severity: warning}
            exp_annotations: {summary: "Worker b keeps restarting or changing partitions."}

  - name: a lasting fault, and one that passes
    interval: 1m
    input_series:
      - {series: 'snbroker_faults_total{job="snbroker", instance="a", kind="registry"}', values: 0+3x20}
      - {series: 'snbroker_faults_total{job="snbroker", instance="a", kind="kafka"}', values: 0 5x19}
    alert_rule_test:
      - eval_time: 15m
        alertname: SnbrokerRepeatedFaults
        exp_alerts:
          - exp_labels: {job: snbroker, kind: registry, severity: warning}
            exp_annotations: {summary: "Workers keep retrying after registry faults."}

  - name: memory
    interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{job="snbroker", instance="a"}', values: 3758096384x15}
      - {series: 'process_resident_memory_bytes{job="snbroker", instance="b"}', values: 2000000000x15}
    alert_rule_test:
      - eval_time: 12m
        alertname: SnbrokerMemoryHigh
        exp_alerts:
          - exp_labels: {job: snbroker, instance: a, severity: warning}
            exp_annotations: {summary: "Worker a uses 3.5GiB."}

  - name: lag that grows, and a backlog that shrinks
    interval: 1m
    input_series:
      - {series: 'snbroker_lag_messages{job="snbroker", instance="a", loop="router"}', values: 2000+500x20}
      - {series: 'snbroker_lag_messages{job="snbroker", instance="a", loop="scorer"}', values: 90000-1000x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: SnbrokerFallingBehind
        exp_alerts:
          - exp_labels: {job: snbroker, loop: router, severity: critical}
            exp_annotations: {summary: "The router is behind and not catching up."}

  - name: latency
    interval: 1m
    input_series:
      - {series: 'snbroker_latency_seconds_bucket{job="snbroker", instance="a", le="1.0"}', values: 0+100x20 2050+50x30}
      - {series: 'snbroker_latency_seconds_bucket{job="snbroker", instance="a", le="60.0"}', values: 0+100x51}
      - {series: 'snbroker_latency_seconds_bucket{job="snbroker", instance="a", le="+Inf"}', values: 0+100x51}
    alert_rule_test:
      - {eval_time: 20m, alertname: SnbrokerSlow, exp_alerts: []}
      - eval_time: 45m
        alertname: SnbrokerSlow
        exp_alerts:
          - exp_labels: {job: snbroker, severity: warning}
            exp_annotations: {summary: "More than 1% of alerts wait over 10 s for their classification."}

  - name: a few dead letters, then many
    interval: 1m
    input_series:
      - {series: 'snbroker_dead_letters_total{job="snbroker", instance="a"}', values: 0+1x20 120+100x20}
      - {series: 'snbroker_alerts_total{job="snbroker", instance="a"}', values: 0+1000x41}
    alert_rule_test:
      - {eval_time: 20m, alertname: SnbrokerDeadLetters, exp_alerts: []}
      - eval_time: 40m
        alertname: SnbrokerDeadLetters
        exp_alerts:
          - exp_labels: {job: snbroker, severity: warning}
            exp_annotations: {summary: "10% of messages cannot be read."}

  - name: classifications stop while alerts go on
    interval: 1m
    input_series:
      - {series: 'snbroker_alerts_total{job="snbroker", instance="a", status="skipped"}', values: 0+1000x70}
      - {series: 'snbroker_alerts_total{job="snbroker", instance="a", status="classified"}', values: 0+5x30 150x39}
    alert_rule_test:
      - {eval_time: 30m, alertname: SnbrokerNothingClassified, exp_alerts: []}
      - eval_time: 70m
        alertname: SnbrokerNothingClassified
        exp_alerts:
          - exp_labels: {job: snbroker, severity: warning}
            exp_annotations: {summary: "Alerts arrive, and all are skipped."}

  - name: a quiet day, then a missed night
    interval: 30m
    input_series:
      - {series: 'snbroker_alerts_total{job="snbroker", instance="a"}', values: 0 100x80}
    alert_rule_test:
      - {eval_time: 20h, alertname: SnbrokerNoInput, exp_alerts: []}
      - eval_time: 38h
        alertname: SnbrokerNoInput
        exp_alerts:
          - exp_labels: {job: snbroker, severity: info}
            exp_annotations: {summary: "No alert has arrived for 36 hours."}

  - name: a stream like the training set
    interval: 1m
    input_series:
      - {series: 'snbroker_training_confidence{job="snbroker", instance="a"}', values: 0.8x60}
      - {series: 'snbroker_training_class_share{job="snbroker", instance="a", class="Ia"}', values: 0.5x60}
      - {series: 'snbroker_training_class_share{job="snbroker", instance="a", class="II"}', values: 0.5x60}
      - {series: 'snbroker_confidence_count{job="snbroker", instance="a"}', values: 0+100x60}
      - {series: 'snbroker_confidence_sum{job="snbroker", instance="a"}', values: 0+78x60}
      - {series: 'snbroker_novelty_count{job="snbroker", instance="a"}', values: 0+100x60}
      - {series: 'snbroker_novelty_bucket{job="snbroker", instance="a", le="0.95"}', values: 0+94x60}
      - {series: 'snbroker_classifications_total{job="snbroker", instance="a", class="Ia"}', values: 0+55x60}
      - {series: 'snbroker_classifications_total{job="snbroker", instance="a", class="II"}', values: 0+45x60}
    alert_rule_test:
      - {eval_time: 1h, alertname: SnbrokerNoveltyDrift, exp_alerts: []}
      - {eval_time: 1h, alertname: SnbrokerConfidenceDrift, exp_alerts: []}
      - {eval_time: 1h, alertname: SnbrokerClassMixDrift, exp_alerts: []}

  - name: too few classifications to judge
    interval: 1m
    input_series:
      - {series: 'snbroker_training_confidence{job="snbroker", instance="a"}', values: 0.8x60}
      - {series: 'snbroker_training_class_share{job="snbroker", instance="a", class="Ia"}', values: 0.5x60}
      - {series: 'snbroker_training_class_share{job="snbroker", instance="a", class="II"}', values: 0.5x60}
      - {series: 'snbroker_confidence_count{job="snbroker", instance="a"}', values: 0+10x60}
      - {series: 'snbroker_confidence_sum{job="snbroker", instance="a"}', values: 0+5x60}
      - {series: 'snbroker_novelty_count{job="snbroker", instance="a"}', values: 0+10x60}
      - {series: 'snbroker_novelty_bucket{job="snbroker", instance="a", le="0.95"}', values: 0+6x60}
      - {series: 'snbroker_classifications_total{job="snbroker", instance="a", class="Ia"}', values: 0+9x60}
      - {series: 'snbroker_classifications_total{job="snbroker", instance="a", class="II"}', values: 0+1x60}
    alert_rule_test:
      - {eval_time: 1h, alertname: SnbrokerNoveltyDrift, exp_alerts: []}
      - {eval_time: 1h, alertname: SnbrokerConfidenceDrift, exp_alerts: []}
      - {eval_time: 1h, alertname: SnbrokerClassMixDrift, exp_alerts: []}

  - name: a stream unlike the training set
    interval: 1m
    input_series:
      - {series: 'snbroker_training_confidence{job="snbroker", instance="a"}', values: 0.8x60}
      - {series: 'snbroker_training_class_share{job="snbroker", instance="a", class="Ia"}', values: 0.5x60}
      - {series: 'snbroker_training_class_share{job="snbroker", instance="a", class="II"}', values: 0.5x60}
      - {series: 'snbroker_confidence_count{job="snbroker", instance="a"}', values: 0+100x60}
      - {series: 'snbroker_confidence_sum{job="snbroker", instance="a"}', values: 0+50x60}
      - {series: 'snbroker_novelty_count{job="snbroker", instance="a"}', values: 0+100x60}
      - {series: 'snbroker_novelty_bucket{job="snbroker", instance="a", le="0.95"}', values: 0+60x60}
      - {series: 'snbroker_classifications_total{job="snbroker", instance="a", class="Ia"}', values: 0+90x60}
      - {series: 'snbroker_classifications_total{job="snbroker", instance="a", class="II"}', values: 0+10x60}
    alert_rule_test:
      - eval_time: 1h
        alertname: SnbrokerNoveltyDrift
        exp_alerts:
          - exp_labels: {job: snbroker, severity: info}
            exp_annotations: {summary: "40% of curves are unlike the training set."}
      - eval_time: 1h
        alertname: SnbrokerConfidenceDrift
        exp_alerts:
          - exp_labels: {job: snbroker, severity: info}
            exp_annotations: {summary: "The mean probability of the likeliest class is far from its training value."}
      - eval_time: 1h
        alertname: SnbrokerClassMixDrift
        exp_alerts:
          - exp_labels: {job: snbroker, severity: info}
            exp_annotations: {summary: "The mix of classes is far from that in training."}

  - name: a rolling change that ends, one that does not, and two names
    interval: 1m
    input_series:
      - {series: 'snbroker_settings_info{job="snbroker", instance="a", name="ztf", digest="old"}', values: 1x10 stale}
      - {series: 'snbroker_settings_info{job="snbroker", instance="b", name="ztf", digest="new"}', values: 1x40}
      - {series: 'snbroker_settings_info{job="snbroker", instance="c", name="rubin", digest="one"}', values: 1x40}
      - {series: 'snbroker_settings_info{job="snbroker", instance="d", name="rubin", digest="two"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: SnbrokerWorkersDisagree, exp_alerts: []}
      - eval_time: 35m
        alertname: SnbrokerWorkersDisagree
        exp_alerts:
          - exp_labels: {job: snbroker, name: rubin, severity: warning}
            exp_annotations: {summary: "Workers named rubin differ in model, cuts, filters or limits."}

  - name: a catalogue's file is faulty for a moment, and later for good
    interval: 1m
    input_series:
      - {series: 'snbroker_catalogue_stale{job="snbroker", instance="a", catalogue="watch"}', values: 0 1 1 0x7 1x10}
      - {series: 'snbroker_catalogue_stale{job="snbroker", instance="a", catalogue="hosts"}', values: 0x21}
    alert_rule_test:
      - {eval_time: 2m, alertname: SnbrokerCatalogueStale, exp_alerts: []}
      - eval_time: 20m
        alertname: SnbrokerCatalogueStale
        exp_alerts:
          - exp_labels: {job: snbroker, catalogue: watch, severity: warning}
            exp_annotations: {summary: The file of catalogue watch cannot be used.}

  - name: a worker finds a possible loss as it starts, and is soon replaced
    interval: 1m
    input_series:
      - {series: 'snbroker_possible_loss_timestamp_seconds{job="snbroker", instance="a"}', values: 0x400}
      - {series: 'snbroker_possible_loss_timestamp_seconds{job="snbroker", instance="b"}', values: _x10 590x3 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: SnbrokerPossibleLoss, exp_alerts: []}
      - eval_time: 60m
        alertname: SnbrokerPossibleLoss
        exp_alerts:
          - exp_labels: {job: snbroker, severity: critical}
            exp_annotations: {summary: "Input has gone, and some of it may not have been read."}
      - {eval_time: 380m, alertname: SnbrokerPossibleLoss, exp_alerts: []}

  - name: a database that stays away, until Kafka has deleted what it lacks
    interval: 1m
    input_series:
      - {series: 'up{job="snbroker-portal", instance="a"}', values: 1x90 0x10}
      - {series: 'snbroker_archive_kafka_up{job="snbroker-portal", instance="a"}', values: 1x90}
      - {series: 'snbroker_archive_up{job="snbroker-portal", instance="a"}', values: 1 0x89}
      - {series: 'snbroker_archive_behind_seconds{job="snbroker-portal", instance="a"}', values: 0+60x90}
      - {series: 'snbroker_archive_retention_seconds{job="snbroker-portal", instance="a"}', values: 4800x90}
      - {series: 'snbroker_archive_loss_timestamp_seconds{job="snbroker-portal", instance="a"}', values: 0x80 4860x9}
    alert_rule_test:
      - {alertname: SnbrokerArchiveDown, eval_time: 4m, exp_alerts: []}
      - alertname: SnbrokerArchiveDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: snbroker-portal, severity: warning}
            exp_annotations: {summary: The portal cannot write to its database or cannot read Kafka.}
      - {alertname: SnbrokerArchiveBehind, eval_time: 15m, exp_alerts: []}
      - alertname: SnbrokerArchiveBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: snbroker-portal, severity: warning}
            exp_annotations: {summary: The archive is 30m 0s behind.}
      - {alertname: SnbrokerArchiveNearRetention, eval_time: 40m, exp_alerts: []}
      - alertname: SnbrokerArchiveNearRetention
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: snbroker-portal, severity: critical}
            exp_annotations: {summary: Kafka will soon delete what the archive has not stored.}
      - {alertname: SnbrokerArchiveGap, eval_time: 70m, exp_alerts: []}
      - alertname: SnbrokerArchiveGap
        eval_time: 85m
        exp_alerts:
          - exp_labels: {job: snbroker-portal, severity: critical}
            exp_annotations: {summary: Kafka has deleted what the archive had not stored.}
      - {alertname: SnbrokerPortalDown, eval_time: 90m, exp_alerts: []}
      - alertname: SnbrokerPortalDown
        eval_time: 98m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No portal is running, so nothing is archived and nobody is notified."}

  - name: one receiver fails for a moment, and another for good
    interval: 1m
    input_series:
      - {series: 'snbroker_receiver_failing{job="snbroker-portal", filter="rare", receiver="1"}', values: 1x5 0x15}
      - {series: 'snbroker_receiver_failing{job="snbroker-portal", filter="rare", receiver="2"}', values: 1x20}
    alert_rule_test:
      - alertname: SnbrokerNotificationsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: snbroker-portal, filter: rare, receiver: "2", severity: warning}
            exp_annotations: {summary: URL 2 of filter rare takes no messages.}
