name: plasticc
description: 14 classes of transients and variables in LSST ugrizy, from the PLAsTiCC simulations
survey: lsst
data: plasticc
leave_out: demo
prior_balance: 0.5
augment:
  curves: 700000
  balance: 0.5
  # The training set is far brighter and nearer than what the survey will find.
  redshift_factor: [0.8, 3.5]
  cut: 0.45
  detections_only: 0.12
  short_history: 0.2
templates: {count: 176, passes: 1.5, sharpness: 0.25, folds: 3}
held_out: 0.1
trees:
  curves: 200000
  rounds: 130
  params: {max_depth: 5, learning_rate: 0.12, colsample_bytree: 0.22, min_child_weight: 3, max_bin: 96}
