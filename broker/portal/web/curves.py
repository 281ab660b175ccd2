"""A light curve as the page draws it, and what the model makes of it now."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from broker.config.deployment import Config
from broker.core.arrays import Array
from broker.core.context import unknown_context
from broker.core.photometry import KINDS, REJECTED, STANDINGS, Curves
from broker.curves import Limits, merge_whole, model_view, select
from broker.curves.selection import EVERYTHING
from broker.errors import InputError
from broker.pipeline import Pipeline
from broker.plot.view import band_colours, fit_of
from broker.scoring.bundle import load_model
from broker.scoring.words import explanations_of


def light_curve(points: Array, bands: Sequence[str]) -> list[dict[str, Any]]:
    """For each band, the best point of each exposure, and the points that were dropped."""
    whole = Curves(np.array([0, len(points)]), points, unknown_context(1))
    used = select(merge_whole(whole, Limits(points_per_curve=len(points) + 1)), EVERYTHING).curves.points
    dropped = points[points["rank"] % STANDINGS == REJECTED]
    shown = np.concatenate([used, dropped])
    kinds = np.array([*KINDS, "dropped"])[np.append(used["kind"], np.full(len(dropped), len(KINDS)))]
    order = shown["mjd"].argsort(kind="stable")
    shown, kinds, colours = shown[order], kinds[order], band_colours(bands)
    return [
        {
            "name": name,
            "colour": colours[name],
            **{column: shown[column][own].tolist() for column in ("mjd", "flux", "flux_err")},
            "kind": kinds[own].tolist(),
        }
        for index, name in enumerate(bands)
        if (own := shown["band"] == index).any()
    ]


class Explainer:
    """Loads a model when it is first needed, and scores one curve at a time."""

    def __init__(self, config: Config) -> None:
        self._limits = config.limits
        priors = {each.model: each.prior for each in config.all_models}
        self.model = cache(lambda name: load_model(name, priors[name]))
        self._turn = threading.Lock()

    def __call__(self, name: str, bands: Sequence[str], points: Array, context: Array) -> dict[str, Any]:
        """The model has the prior and the limits that the workers give it, so that it answers as they did."""
        with self._turn:
            model = self.model(name)
            if list(model.survey.bands) != list(bands) or not len(points):
                raise InputError("The archive has no points of this object that the model can read.")
            points = points[-self._limits.points_per_curve :]
            curve = Curves(np.array([0, len(points)]), points, context)
            records = Pipeline(model, limits=self._limits).score_curves(np.array([b"object"]), curve)
            if not len(records.classified):
                raise InputError("The archive has too few points of this object for the model.")
            explained = {name: values[0] for name, values in explanations_of(model, records).items()}
            fit_mjd, fit = fit_of(model, model_view(curve, model.selection))
        return {
            "model": model.label,
            "probabilities": dict(zip(model.classes, records.scores.probabilities[0].tolist(), strict=True)),
            **explained,
            "fit_mjd": fit_mjd.tolist(),
            "fit": dict(zip(bands, fit.tolist(), strict=True)),
        }
