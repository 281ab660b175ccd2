"""The Gaussian process the slow way: one dense covariance matrix, in float64."""

import numpy as np


def matern(apart):
    return (1 + np.sqrt(3) * abs(apart)) * np.exp(-np.sqrt(3) * abs(apart))


class DenseFit:
    def __init__(self, points, survey):
        flux, error = points["flux"].astype(float), points["flux_err"].astype(float)
        best = np.argmax(abs(flux) / error)
        self.scale = max(abs(flux[best]), error[best], (abs(flux) - 3 * error).max())
        self.wavelengths = np.array(survey.wavelengths)
        self.mjd = points["mjd"].copy()
        for index in range(1, len(points)):
            if points["mjd"][index] - self.mjd[index - 1] <= 0.25:
                self.mjd[index] = self.mjd[index - 1]
        self.seen = self.wavelengths[points["band"]]
        noise = error**2 + (0.015 * self.scale) ** 2
        covariance = self._covariance(self.mjd, self.seen)
        self.alpha = np.linalg.solve(covariance + np.diag(noise), flux)
        self.misfit = np.mean((flux - covariance @ self.alpha) ** 2 / noise)

    def _covariance(self, mjd, wavelengths):
        in_time = matern((mjd[:, None] - self.mjd) / 30)
        return self.scale**2 * in_time * matern((wavelengths[:, None] - self.seen) / 6000)

    def flux(self, mjd):
        """[band, time]"""
        mjd = np.atleast_1d(mjd)
        return np.array([self._covariance(mjd, np.full(len(mjd), w)) @ self.alpha for w in self.wavelengths])
