name: spcc
description: Ia, Ibc and II in DES griz, from the simulations of the Supernova Photometric Classification Challenge
survey: des
data: spcc
leave_out: paper-test
supernovae_only: true
augment: {curves: 100000, redshift_factor: [0.85, 1.3]}
templates: {count: 96, folds: 2}
trees: {rounds: 120}
