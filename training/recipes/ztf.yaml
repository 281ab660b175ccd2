name: ztf
description: Five classes of supernovae in ZTF g and r, from the spectroscopic types of the Bright Transient Survey
survey: ztf
data: ztf
# Kept for tests on real alert packets.
leave_out_ids: [ZTF18abupgps, ZTF19abvhduf, ZTF19abzrhgq, ZTF19acxxwrs, ZTF20aadyyvk, ZTF20aaelulu]
supernovae_only: true
min_detections: 2
augment: {curves: 60000, balance: 0.5, detections_only: 0, short_history: 0}
templates: {count: 64, folds: 2}
trees: {rounds: 100}
