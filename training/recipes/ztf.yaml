name: ztf
description: Five classes of supernovae in ZTF g and r, from the spectroscopic types of the Bright Transient Survey
survey: ztf
data: ztf
# Kept for tests on real alert packets.
leave_out_ids: [ZTF18abupgps, ZTF19abvhduf, ZTF19abzrhgq, ZTF19acxxwrs, ZTF20aadyyvk, ZTF20aaelulu]
supernovae_only: true
min_detections: 2
prior_balance: 0.5
augment:
  curves: 160000
  balance: 0.5
  redshift_factor: [0.7, 1.35]
  jitter: 1.5
  cut: 0.4
  detections_only: 0
  short_history: 0
  late_start: 0.12  # a packet carries 30 days
templates: {count: 40, passes: 1, sharpness: 0.2, folds: 4}
held_out: 0.25
trees:
  curves: 100000
  rounds: 240
  early_stopping: null
  refit: true
  params: {max_depth: 4, learning_rate: 0.06, colsample_bytree: 0.2, min_child_weight: 30}
