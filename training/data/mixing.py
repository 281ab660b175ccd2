"""Several data sets as one, in the bands of one survey, with each object known across them."""

import logging
from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from broker.catalogues.sphere import chord_of, unit_vectors
from broker.core.arrays import Array
from broker.core.photometry import Curves, concatenate_curves
from broker.surveys import Survey
from training.data.datasets import Labelled

log = logging.getLogger(__name__)

SAME_PLACE = chord_of(arcsec=2.0)
_SAME_BAND = 0.1  # in ln wavelength


def mix(parts: Sequence[Labelled], survey: Survey) -> Labelled:
    """Rows keep the order of the parts. Where they disagree on an object's class, the first is believed."""
    classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
    labels = np.concatenate(
        [np.array([classes.index(n) for n in part.classes])[part.labels] for part in parts]
    )
    curves = concatenate_curves([in_bands_of(survey, part.curves, part.survey) for part in parts])
    object_ids = np.concatenate([part.object_ids for part in parts])
    objects = same_objects(object_ids, curves.context)
    facts = pl.concat(
        part.facts.select(pl.col("type").cast(pl.String), "best_redshift", mixed_source=number)
        for number, part in enumerate(parts)
    ).with_columns(mixed_object=objects)
    mixed = Labelled(object_ids, curves, labels, classes, survey, facts)
    _share_context(mixed)
    agrees = labels == labels[mixed.firsts][mixed.objects]
    if not agrees.all():
        log.info(
            "Left out %d curves, since an earlier source gives their object another class.", (~agrees).sum()
        )
    return mixed.take(np.flatnonzero(agrees & (curves.lengths > 0)))


def in_bands_of(survey: Survey, curves: Curves, own: Survey) -> Curves:
    """A band that the survey lacks is left out. A single band stands for all, with a flat spectrum."""
    if own == survey:
        return curves
    if len(own.bands) == 1:
        count = len(survey.bands)
        points = np.repeat(curves.points, count)
        points["band"] = np.tile(np.arange(count), len(curves.points))
        return Curves(curves.offsets * count, points, curves.context)
    apart = np.abs(np.log(np.divide.outer(own.wavelengths, survey.wavelengths)))
    kept = curves.where((apart.min(axis=1) < _SAME_BAND)[curves.points["band"]])
    kept.points["band"] = apart.argmin(axis=1)[kept.points["band"]]
    return kept


def directions(context: Array) -> tuple[Array, Array]:
    """The rows that have a position, and its unit vector."""
    rows = np.flatnonzero(np.isfinite(context["ra"] + context["dec"]))
    return rows, unit_vectors(context["ra"][rows], context["dec"][rows]).T.copy()


def same_objects(object_ids: Array, context: Array) -> Array:
    """A number for each row, shared by those of one id or one place."""
    _, firsts, names = np.unique(object_ids, return_index=True, return_inverse=True)
    placed, vectors = directions(context)
    near = placed[KDTree(vectors).query_pairs(SAME_PLACE, output_type="ndarray")]
    pairs = np.concatenate([np.column_stack([np.arange(len(names)), firsts[names]]), near])
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(names), len(names)))
    return np.asarray(connected_components(links, directed=False)[1])


def _share_context(mixed: Labelled) -> None:
    """What one data set knows of an object's place and redshift, all its rows know."""
    context, objects = mixed.curves.context, mixed.objects
    for names in (("ra", "dec"), ("redshift", "redshift_err")):
        known = np.isfinite(context[names[0]])
        lender = np.full(objects.max() + 1, -1)
        lender[objects[known]] = np.flatnonzero(known)
        needy = np.flatnonzero(~known & (lender[objects] >= 0))
        for name in names:
            context[name][needy] = context[name][lender[objects[needy]]]
