# Workers are scraped under the job name "snbroker", and the portal under "snbroker-portal".
# docs/operations.md says what to do for each alert.
groups:
  - name: snbroker-workers
    rules:
      - alert: SnbrokerDown
        expr: absent(up{job="snbroker"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No worker is running.}

      - alert: SnbrokerWorkerDown
        expr: up{job="snbroker"} == 0 and on (job) up == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Worker {{ $labels.instance }} does not answer."}

      - alert: SnbrokerWorkerStuck
        expr: snbroker_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A loop of worker {{ $labels.instance }} has stopped turning."}

      - alert: SnbrokerWorkerNotReady
        expr: snbroker_ready == 0 and snbroker_healthy == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Worker {{ $labels.instance }} is still restoring or waiting for Kafka."}

      - alert: SnbrokerRestoringOften
        # A worker that dies during every restore finishes none, so restarts count too.
        expr: >-
          increase(snbroker_restores_total[30m]) > 10
          or changes(process_start_time_seconds{job="snbroker"}[30m]) > 3
        labels: {severity: warning}
        annotations: {summary: "Worker {{ $labels.instance }} keeps restarting or changing partitions."}

      - alert: SnbrokerRepeatedFaults
        expr: sum by (job, kind) (increase(snbroker_faults_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Workers keep retrying after {{ $labels.kind }} faults."}

      - alert: SnbrokerWorkersDisagree
        # Long enough for a rolling change.
        expr: count by (job, name) (count by (job, name, digest) (snbroker_settings_info)) > 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Workers named {{ $labels.name }} differ in model, cuts, filters or limits."}

      - alert: SnbrokerCatalogueStale
        expr: max by (job, catalogue) (snbroker_catalogue_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The file of catalogue {{ $labels.catalogue }} cannot be used."}

      - alert: SnbrokerMemoryHigh
        # Four fifths of the limit in deploy/kubernetes.
        expr: process_resident_memory_bytes{job="snbroker"} > 0.8 * 4 * 2^30
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Worker {{ $labels.instance }} uses {{ $value | humanize1024 }}B."}

  - name: snbroker-stream
    rules:
      - record: loop:snbroker_lag_messages:sum
        expr: sum by (job, loop) (snbroker_lag_messages)

      - alert: SnbrokerFallingBehind
        expr: loop:snbroker_lag_messages:sum > 1000 and deriv(loop:snbroker_lag_messages:sum[10m]) >= 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.loop }} is behind and not catching up."}

      - alert: SnbrokerPossibleLoss
        # Not the counter's increase: a loss is often found before a new worker's first scrape.
        expr: time() - max by (job) (max_over_time(snbroker_possible_loss_timestamp_seconds[6h]) > 0) < 6 * 3600
        labels: {severity: critical}
        annotations: {summary: "Input has gone, and some of it may not have been read."}

      - alert: SnbrokerSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(snbroker_latency_seconds_bucket[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations: {summary: More than 1% of alerts wait over 10 s for their classification.}

      - alert: SnbrokerDeadLetters
        expr: >-
          sum by (job) (rate(snbroker_dead_letters_total[10m]))
          / sum by (job) (rate(snbroker_alerts_total[10m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of messages cannot be read."}

      - alert: SnbrokerNothingClassified
        expr: >-
          sum by (job) (increase(snbroker_alerts_total{status="skipped"}[30m])) > 10000
          unless sum by (job) (increase(snbroker_alerts_total{status="classified"}[30m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Alerts arrive, and all are skipped."}

      - alert: SnbrokerNoInput
        # Surveys are silent by day, so only a whole missed night counts.
        expr: sum by (job) (increase(snbroker_alerts_total[1h])) == 0
        for: 35h
        labels: {severity: info}
        annotations: {summary: No alert has arrived for 36 hours.}

  - name: snbroker-portal
    rules:
      - alert: SnbrokerPortalDown
        expr: absent(up{job="snbroker-portal"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No portal is running, so nothing is archived and nobody is notified."}

      - alert: SnbrokerArchiveDown
        expr: max by (job) (snbroker_archive_up * snbroker_archive_kafka_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The portal cannot write to its database or cannot read Kafka.}

      - alert: SnbrokerArchiveBehind
        expr: min by (job) (snbroker_archive_behind_seconds) > 600
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The archive is {{ $value | humanizeDuration }} behind."}

      - alert: SnbrokerArchiveNearRetention
        expr: min by (job) (snbroker_archive_behind_seconds / snbroker_archive_retention_seconds) > 0.5
        for: 10m
        labels: {severity: critical}
        annotations: {summary: Kafka will soon delete what the archive has not stored.}

      - alert: SnbrokerArchiveGap
        expr: time() - max by (job) (snbroker_archive_loss_timestamp_seconds > 0) < 6 * 3600
        labels: {severity: critical}
        annotations: {summary: Kafka has deleted what the archive had not stored.}

      - alert: SnbrokerNotificationsFailing
        expr: max by (job, filter, receiver) (snbroker_receiver_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "URL {{ $labels.receiver }} of filter {{ $labels.filter }} takes no messages."}

  - name: snbroker-drift
    rules:
      # Missing, and so no alert below can fire, while there are too few classifications to judge.
      - record: job:snbroker_classifications:increase6h
        expr: sum by (job) (increase(snbroker_confidence_count[6h])) > 1000

      - alert: SnbrokerNoveltyDrift
        # 5% of held-out training objects are above 0.95.
        expr: >-
          1 - sum by (job) (increase(snbroker_novelty_bucket{le="0.95"}[6h]))
          / (sum by (job) (increase(snbroker_novelty_count[6h])) > 1000) > 0.2
        for: 30m
        labels: {severity: info}
        annotations: {summary: "{{ $value | humanizePercentage }} of curves are unlike the training set."}

      - alert: SnbrokerConfidenceDrift
        expr: >-
          abs(sum by (job) (increase(snbroker_confidence_sum[6h])) / job:snbroker_classifications:increase6h
          - avg by (job) (snbroker_training_confidence)) > 0.15
        for: 30m
        labels: {severity: info}
        annotations: {summary: The mean probability of the likeliest class is far from its training value.}

      - alert: SnbrokerClassMixDrift
        # Total variation distance: the share of answers that must change class to give the training mix.
        expr: >-
          sum by (job) (abs(
          sum by (job, class) (increase(snbroker_classifications_total[6h]))
          / on (job) group_left job:snbroker_classifications:increase6h
          - avg by (job, class) (snbroker_training_class_share))) / 2 > 0.3
        for: 30m
        labels: {severity: info}
        annotations: {summary: The mix of classes is far from that in training.}
