"""The optimiser of the templates and of the leaves."""

import math

import numpy as np

from broker.core.arrays import Array


class Adam:
    """Kingma and Ba's optimiser, damped so that an entry which few curves reach moves slowly."""

    def __init__(self, like: Array) -> None:
        self._mean, self._square, self._steps = np.zeros_like(like), np.zeros_like(like), 0

    def direction(self, gradient: Array) -> Array:
        self._steps += 1
        gradient = gradient + 1e-6  # else unused entries decay into subnormal numbers, which are slow
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient - self._square)
        unbias = math.sqrt(1 - 0.99**self._steps) / (1 - 0.9**self._steps)
        return np.asarray(self._mean * unbias / (np.sqrt(self._square) + 0.05))
