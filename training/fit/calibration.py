"""Fits the calibration to held-out objects."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from broker.core.arrays import Array
from broker.scoring.calibration import AGE_KNOTS, Calibration

# How far, a priori, the log of the scale and a bias lie from 0, and from those of the next knot.
_SCALE_SPREAD, _BIAS_SPREAD, _STEP_SPREAD = 0.5, 0.3, 0.15


class HeldOut(NamedTuple):
    """Curves of objects that the trees did not learn from."""

    features: Array
    labels: Array
    ages: Array
    weights: Array  # with these, the classes are as common as in the model's prior
    n_objects: int


def knot_weights(ages: Array) -> Array:
    """[curve, knot]: the weights that interpolate between the knots."""
    return np.asarray(np.maximum(1 - np.abs(ages[:, None] - np.arange(len(AGE_KNOTS))), 0), float)


def fit_calibration(logits: Array, held: HeldOut, shift: Array, trust: Array | float = 1.0) -> Calibration:
    """Maximum posterior, so that a few objects, however many curves are cut from them, move it little.

    `shift` is the bias that Bayes's rule expects: ln(the model's prior / the prior that the trees learnt).
    `trust` is the share of the fitted correction that is applied.
    """
    knots, truth = knot_weights(held.ages), np.eye(logits.shape[1])[held.labels]
    logits = logits - logits.mean(axis=1, keepdims=True)
    # An object is one piece of evidence at each knot.
    weights = min(len(AGE_KNOTS) * held.n_objects / len(logits), 1.0) * held.weights[:, None]
    spread = np.array([_SCALE_SPREAD, *[_BIAS_SPREAD] * logits.shape[1]])
    steps = np.diff(np.eye(len(AGE_KNOTS)), axis=0) / _STEP_SPREAD

    def loss(flat: Array) -> tuple[float, Array]:
        table = flat.reshape(len(AGE_KNOTS), -1)
        scale = np.exp(table[:, 0])
        log_p = log_softmax((knots @ scale)[:, None] * logits + knots @ table[:, 1:] + shift, axis=1)
        error = weights * (np.exp(log_p) - truth)
        pull = table / spread**2 + steps.T @ steps @ table
        gradient = np.column_stack([knots.T @ (error * logits).sum(axis=1) * scale, knots.T @ error]) + pull
        return float((pull * table).sum() / 2 - (weights * truth * log_p).sum()), gradient.ravel()

    start = np.zeros(len(AGE_KNOTS) * len(spread))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(-4, 4)] * len(start), tol=1e-6)
    table = trust * found.x.reshape(len(AGE_KNOTS), -1)
    return Calibration(np.exp(table[:, 0]).astype(np.float32), (table[:, 1:] + shift).astype(np.float32))
