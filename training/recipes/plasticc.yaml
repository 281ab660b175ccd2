name: plasticc
description: 14 classes of transients and variables in LSST ugrizy, from the PLAsTiCC simulations
survey: lsst
data: plasticc
leave_out: demo
augment: {curves: 80000, balance: 0.5, redshift_factor: [0.8, 2.5]}
templates: {count: 176, folds: 2}
trees: {rounds: 60, curves: 40000, params: {learning_rate: 0.15, colsample_bytree: 0.25}}
