"""The `shape` features: measures of a smooth fit to each curve, and its match to learnt templates."""

from collections.abc import Callable, Collection
from typing import Any, Protocol

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import Curves
from broker.errors import InputError
from broker.features.base import Extractor, Feature, FeatureSet, Learnt
from broker.features.shape.cells import Cells, count_cells, gather_cells
from broker.features.shape.columns import list_columns
from broker.features.shape.gaussian_process import optics_of
from broker.features.shape.measure import ANCHOR, measure_curves, trace_curves
from broker.features.shape.templates import match_templates, read_templates
from broker.kernels.simd import WIDTH
from broker.surveys import Survey


class Templated(Protocol):
    """Features that need nothing learnt, and the cells that templates describe."""

    features: tuple[Feature, ...]
    bands: Array
    channels: int
    n_cells: int

    def measure(self, curves: Curves, spare_columns: int = 0) -> tuple[Array, *tuple[Any, ...]]: ...
    def measure_with_cells(self, curves: Curves, spare_columns: int = 0) -> tuple[Array, Cells]: ...


class Shape:
    """The part of the feature set that needs nothing learnt, for one survey."""

    def __init__(self, survey: Survey, bands: Array | None = None, without: Collection[str] = ()) -> None:
        """`bands` are the indices of the survey's bands to describe; by default, all."""
        known = np.arange(len(survey.bands))
        self.bands = known if bands is None else known[np.isin(known, bands)]
        if len(self.bands) == 0:
            raise InputError("The bands of the model are damaged. Copy or train it again.")
        self.optics = optics_of(survey, self.bands)
        self.channels = int(self.optics["channels"][0])
        self.channel_of = self.optics["channel_of"][0, : len(survey.bands)]
        self.wavelengths = self.optics["wavelength"][0, : self.channels]
        members = (self.bands[self.channel_of[self.bands] == channel] for channel in range(self.channels))
        features, positions = list_columns(["+".join(survey.bands[b] for b in some) for some in members])
        kept = [column for column, feature in enumerate(features) if feature.name not in without]
        self.features, self._positions = tuple(features[column] for column in kept), positions[kept]
        self.n_cells = count_cells(self.channels)

    def measure(self, curves: Curves, spare_columns: int = 0) -> tuple[Array, Array]:
        """A row and an anchor for each curve."""
        rows = np.empty((curves.size, len(self.features) + spare_columns), np.float32)
        return rows, self.measure_into(curves, rows, 0)

    def measure_into(self, curves: Curves, rows: Array, first_column: int) -> Array:
        """Returns the anchors."""
        anchors = np.empty(curves.size, ANCHOR)
        measure_curves(*curves, self.optics, self._positions, anchors, rows, first_column)
        return anchors

    def measure_with_cells(self, curves: Curves, spare_columns: int = 0) -> tuple[Array, Cells]:
        rows, anchors = self.measure(curves, spare_columns)
        return rows, gather_cells(curves, self.optics, anchors)

    def trace(self, curves: Curves, starts: Array, mjd: Array) -> Array:
        """The fit in nJy, [time, channel], where curve i has the times `mjd[starts[i]:starts[i + 1]]`."""
        flux = np.zeros((len(mjd), WIDTH), np.float32)
        times = np.array(mjd, np.float64)
        trace_curves(curves.offsets, curves.points, self.optics, starts, times, flux)
        return flux[:, : self.channels]


def fit_curve(curve: Curves, survey: Survey, mjd: Array) -> Array:
    """The smooth fit to one curve in nJy, [band, time]."""
    shape = Shape(survey)
    return shape.trace(curve.span(0, 1), np.array([0, len(mjd)]), mjd).T.take(shape.channel_of, axis=0)


def with_templates(
    make: Callable[[Survey, Array | None], Templated],
) -> Callable[[Survey, Learnt], Extractor]:
    """The `bind` of a feature set whose last features are matches to templates."""

    def bind(survey: Survey, learnt: Learnt) -> Extractor:
        measured = make(survey, learnt.get("bands"))
        if not learnt:
            return Extractor(measured.features, lambda curves: measured.measure(curves)[0])
        templates, matches = read_templates(learnt, measured.n_cells)

        def compute(curves: Curves) -> Array:
            rows, cells = measured.measure_with_cells(curves, len(matches))
            match_templates(cells, templates, rows)
            return rows

        return Extractor(measured.features + matches, compute)

    return bind


SHAPE = FeatureSet("shape", 1, with_templates(Shape), Shape)
