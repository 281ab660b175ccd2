# The model of Garg (2026), by the paper's protocol: whole curves only, no redshift, no calibration.
name: spcc-compact
description: Type Ia against other supernovae in DES griz, from the 16 features of Garg (2026)
survey: des
data: spcc
leave_out: paper-test
supernovae_only: true
classes:
  Ia: [Ia]
  non-Ia: [Ibc, II]
features: compact16
augment: null
templates: null
calibrate: false
held_out: 0.2
seed: 42
trees:
  rounds: 400
  early_stopping: 30
  refit: true
  params: {class_weight: balanced, max_bin: 256}
  grid:
    - {max_depth: 3, learning_rate: 0.05, subsample: 0.8, colsample_bytree: 0.8, min_child_weight: 1, reg_lambda: 1.0}
    - {max_depth: 4, learning_rate: 0.05, subsample: 0.9, colsample_bytree: 0.9, min_child_weight: 1, reg_lambda: 1.0}
    - {max_depth: 5, learning_rate: 0.03, subsample: 0.8, colsample_bytree: 0.8, min_child_weight: 2, reg_lambda: 1.5}
