"""Each class's typical rest-frame spectrum, as far as broad bands at many redshifts reveal it."""

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import Curves
from training.data.datasets import Labelled

KNOTS = np.linspace(np.log(500), np.log(100_000), 107)  # ln wavelength, 5% apart
_STIFFNESS = 30.0
_MOST_OBJECTS = 3000
_FAINTEST = 0.03  # of the brightest band
_COLOUR_SCATTER = 0.1


def class_spectra(labelled: Labelled, rest_wavelengths: Array, channel: Array, smooth: Array) -> Array:
    """[class, knot]. `channel` and `smooth` are each point's channel, and the fit at its time in all."""
    colours = (rest_wavelengths, *_band_fluxes(labelled.curves, channel, smooth))
    spectra = []
    for label in range(len(labelled.classes)):
        members = np.flatnonzero((labelled.labels == label) & (labelled.redshifts > 0))[:_MOST_OBJECTS]
        spectra.append(fit_spectrum(*(array[members] for array in colours)))
    return np.array(spectra)


def _band_fluxes(curves: Curves, channel: Array, smooth: Array) -> tuple[Array, Array]:
    """Each object's flux in each channel around its brightest time, as a logarithm, and that one's weight."""
    owners, count = curves.owners, smooth.shape[1]
    bright = np.maximum(smooth.mean(axis=1), 0).astype(float)
    flux = np.column_stack([np.bincount(owners, bright**2 * column, curves.size) for column in smooth.T])
    significance = np.bincount(
        owners * count + channel, (bright / curves.points["flux_err"]) ** 2, curves.size * count
    ).reshape(-1, count)
    share = np.maximum(flux / np.maximum(flux.max(axis=1, keepdims=True), 1e-30), _FAINTEST)
    return np.log(share), 1 / (1 + 1 / (_COLOUR_SCATTER**2 * np.maximum(significance * share**2, 1e-9)))


def fit_spectrum(rest_wavelengths: Array, log_flux: Array, weights: Array) -> Array:
    """The smooth S, at the knots, for which log_flux = S(rest wavelength) + a constant for each object.

    The arguments are [object, channel].
    """
    step = KNOTS[1] - KNOTS[0]
    basis = np.maximum(1 - np.abs(np.log(rest_wavelengths)[..., None] - KNOTS) / step, 0)
    shares = weights / weights.sum(axis=1, keepdims=True)
    basis = (basis - np.einsum("oc,ock->ok", shares, basis)[:, None]).reshape(-1, len(KNOTS))
    weighted = basis.T * weights.ravel()
    bends, slopes = (np.diff(np.eye(len(KNOTS)), order, axis=0) for order in (2, 1))
    prior = _STIFFNESS * bends.T @ bends + 1e-3 * slopes.T @ slopes + 1e-9 * np.eye(len(KNOTS))
    return np.linalg.solve(weighted @ basis + prior, weighted @ log_flux.ravel())


def read_spectra(spectra: Array, labels: Array, wavelengths: Array) -> Array:
    """Each object's class's spectrum at its row of rest wavelengths, as a logarithm."""
    position = np.interp(np.log(wavelengths), KNOTS, np.arange(len(KNOTS)))
    position += labels[:, None] * len(KNOTS)
    return np.interp(position, np.arange(spectra.size), spectra.ravel())
