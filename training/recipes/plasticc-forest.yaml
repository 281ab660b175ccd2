# The method of Vicedomini et al. (2020), made fit for a stream: it also learns from cut curves, and
# nothing in it depends on an object's class. The number of leaves keeps the bundle under 5 MB.
name: plasticc-forest
description: 14 classes in LSST ugrizy, by a Random Forest on the statistics of Vicedomini et al. (2020)
survey: lsst
data: plasticc
leave_out: demo
prior_balance: 0.5
features: statistics
augment: {curves: 80000, balance: 0.5, simulated: 0.5, redshift_factor: [0.8, 2.5]}
templates: null
trees:
  learner: forest
  rounds: 80
  params: {max_leaf_nodes: 1200, min_samples_leaf: 3, max_samples: 0.5}
