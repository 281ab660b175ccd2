name: spcc
description: Ia, Ibc and II in DES griz, from the simulations of the Supernova Photometric Classification Challenge
survey: des
data: spcc
leave_out: paper-test
supernovae_only: true
augment:
  curves: 2400000
  balance: 0.35
  redshift_factor: [0.8, 1.3]
  jitter: 0.5
  without_redshift: 0.6
  short_history: 0.06
  late_start: 0.03
templates: {count: 104, passes: 2, sharpness: 0.55, folds: 3}
held_out: 0.1
trees:
  curves: 700000
  rounds: 330
  params: {max_depth: 6, learning_rate: 0.06, colsample_bytree: 0.3, min_child_weight: 10, subsample: 0.7}
