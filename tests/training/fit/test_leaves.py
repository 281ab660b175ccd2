import numpy as np
from scipy.special import softmax

from training.fit.learners import boost_by_gradients
from training.fit.leaves import refit_leaves


def test_leaves_fitted_together_follow_a_teacher_more_closely():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30_000, 5)).astype(np.float32)
    truth = softmax(features @ rng.normal(size=(5, 4)), axis=1)
    features[rng.random(features.shape) < 0.02] = np.nan
    seen, unseen = slice(25_000), slice(25_000, None)

    def gradients(margins):
        own = softmax(margins, axis=1)
        return own - truth[seen], own * (1 - own)

    def divergence(trees):
        return np.mean(
            np.sum(truth[unseen] * np.log(truth[unseen] / trees.probabilities(features[unseen])), axis=1)
        )

    grown = boost_by_gradients({"max_bin": 32, "max_depth": 3}, 6, features[seen], gradients, 4, "softmax", 0)
    refitted = refit_leaves(grown, features[seen], truth[seen], rng)
    assert refitted.values.shape[1] == 4 and divergence(refitted) < 0.7 * divergence(grown)
