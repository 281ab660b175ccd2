"""Positions as unit vectors, among which near ones are found without trigonometry."""

import math

import numpy as np

from broker.core.arrays import Array

ARCSEC_PER_RADIAN = 180 * 3600 / math.pi


def unit_vectors(ra: Array | float, dec: Array | float) -> Array:
    """[axis, position], from degrees."""
    ra, dec = np.radians(ra), np.radians(dec)
    return np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def chord_of(arcsec: float) -> float:
    """The distance between two unit vectors that are this angle apart."""
    return 2 * math.sin(arcsec / ARCSEC_PER_RADIAN / 2)
