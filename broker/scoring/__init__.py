"""From curves to probabilities: model bundles, the tree kernel, calibration, novelty, explanations."""
