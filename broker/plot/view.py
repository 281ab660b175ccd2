"""What `snbroker plot` shows of one object. The portal's page shares its colours and its fit."""

from collections.abc import Sequence
from itertools import cycle

import msgspec
import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, KINDS, LIMIT, Curves, concatenate_curves
from broker.curves import model_view
from broker.features.shape import fit_curve
from broker.scoring.bundle import Model
from broker.scoring.explain import Driver, explain

MAX_EPOCHS = 150
FIT_SAMPLES = 240
LONGEST_GAP_DAYS = 60.0  # the fit is not drawn across a longer one
LEAD_DAYS, TAIL_DAYS = 30.0, 60.0
DRIVERS = 6
NOTABLE_RANKS, NOTABLE_PROBABILITY = 3, 0.2

# Each colour reads on white and on the page's dark background.
_BAND_COLOURS = {
    "u": "#8d6be8",
    "g": "#1fa974",
    "r": "#e8504f",
    "i": "#e0a020",
    "z": "#3d9be9",
    "y": "#b9839f",
}
_COLOURS = (
    *("#3d9be9", "#f08c2e", "#2fb37c", "#e8504f", "#a07be8", "#d4b106", "#e868b4", "#19b8c4"),
    *("#b5804f", "#8ab82f", "#6c79f0", "#f0937f", "#8c9bab", "#c24fd6"),
)


class BandCurve(msgspec.Struct):
    """The points that the model saw in one band, and the Gaussian process through them. Flux is in nJy."""

    name: str
    colour: str
    mjd: list[float]
    flux: list[float]
    flux_err: list[float]
    kind: list[str]
    fit: list[float]  # at the view's `fit_mjd`; NaN in gaps


class Track(msgspec.Struct):
    """One class's probability at each of the view's `epochs`."""

    name: str
    colour: str
    probabilities: list[float]
    notable: bool  # worth a line in the chart


class ObjectView(msgspec.Struct):
    """`epochs`, `classes` and `drivers` are empty while the model needs more detections."""

    object_id: str
    model: str
    redshift: float
    n_points: int
    n_detections: int
    focus: tuple[float, float]  # the dates around the detections
    bands: list[BandCurve]
    fit_mjd: list[float]
    epochs: list[float]
    classes: list[Track]  # the likeliest now comes first
    novelty: float
    drivers: list[Driver]


def class_colours(classes: tuple[str, ...]) -> dict[str, str]:
    return dict(zip(classes, cycle(_COLOURS)))


def band_colours(bands: Sequence[str]) -> dict[str, str]:
    return _BAND_COLOURS if set(bands) <= _BAND_COLOURS.keys() else class_colours(tuple(bands))


def object_view(model: Model, object_id: str, curve: Curves) -> ObjectView:
    """`curve` is one object's points, of all kinds. The answer at each epoch uses the points up to it."""
    seen = model_view(curve, model.selection)
    mjd = seen.points["mjd"]
    detections = mjd[seen.points["kind"] == DETECTION]
    focus = _focus(mjd, detections)
    fit_mjd, fit = fit_of(model, seen)
    view = ObjectView(
        object_id=object_id,
        model=model.label,
        redshift=float(seen.context["redshift"][0]),
        n_points=len(mjd),
        n_detections=len(detections),
        focus=focus,
        bands=_bands(model, seen.points, fit),
        fit_mjd=fit_mjd.tolist(),
        epochs=[],
        classes=[],
        novelty=np.nan,
        drivers=[],
    )
    lengths = _scored_lengths(seen.points, model.selection.min_detections)
    if len(lengths):
        _add_answers(view, model, seen, lengths)
    return view


def _focus(mjd: Array, detections: Array) -> tuple[float, float]:
    if not len(mjd):
        return np.nan, np.nan
    first, last = (detections if len(detections) else mjd)[[0, -1]]
    near = mjd[(mjd >= first - LEAD_DAYS) & (mjd <= last + TAIL_DAYS)]
    return float(near[0]), float(near[-1])


def fit_of(model: Model, seen: Curves) -> tuple[Array, Array]:
    """Times, dense around the detections, and each band's posterior mean at them.

    A limit is no measurement of zero: a survey also reports one where a bright source saturated.
    """
    seen = seen.where(seen.points["kind"] != LIMIT)
    mjd = seen.points["mjd"]
    if not len(mjd):
        return np.empty(0), np.empty((len(model.survey.bands), 0))
    focus = _focus(mjd, mjd[seen.points["kind"] == DETECTION])
    times = np.union1d(np.linspace(mjd[0], mjd[-1], FIT_SAMPLES), np.linspace(*focus, FIT_SAMPLES))
    gap = mjd[mjd.searchsorted(times)] - mjd[mjd.searchsorted(times, side="right") - 1]
    return times, np.where(gap <= LONGEST_GAP_DAYS, fit_curve(seen, model.survey, times), np.nan)


def _bands(model: Model, points: Array, fit: Array) -> list[BandCurve]:
    names = model.survey.bands
    colours = band_colours(names)
    bands = []
    for index in np.unique(points["band"]):
        name, own = names[index], points[points["band"] == index]
        mjd, flux, flux_err = (own[column].tolist() for column in ("mjd", "flux", "flux_err"))
        kinds = [KINDS[kind] for kind in own["kind"]]
        bands.append(BandCurve(name, colours[name], mjd, flux, flux_err, kinds, fit[index].tolist()))
    return bands


def _scored_lengths(points: Array, min_detections: int) -> Array:
    """How many points each epoch has; the whole curve comes last.

    A curve with too many epochs is thinned, least at its start, where the answer changes most.
    """
    last_of_its_time = np.diff(points["mjd"], append=np.inf) > 0
    enough = np.cumsum(points["kind"] == DETECTION) >= min_detections
    lengths: Array = np.flatnonzero(last_of_its_time & enough) + 1
    if len(lengths) <= MAX_EPOCHS:
        return lengths
    steps = np.arange(MAX_EPOCHS)
    extra = (len(lengths) - MAX_EPOCHS) * (steps / steps[-1]) ** 2
    return lengths[steps + np.asarray(extra, np.int64)]


def _add_answers(view: ObjectView, model: Model, seen: Curves, lengths: Array) -> None:
    so_far = [Curves(np.array([0, length]), seen.points[:length], seen.context) for length in lengths]
    scores = model.score(concatenate_curves(so_far))
    ranking = np.argsort(-scores.probabilities[-1], kind="stable")
    colours = list(class_colours(model.classes).values())
    view.epochs = seen.points["mjd"][lengths - 1].tolist()
    for index in ranking:
        history = scores.probabilities[:, index].tolist()
        notable = len(view.classes) < NOTABLE_RANKS or max(history) >= NOTABLE_PROBABILITY
        view.classes.append(Track(model.classes[index], colours[index], history, notable))
    view.novelty = float(scores.novelty[-1])
    (view.drivers,) = explain(model, scores.features[-1:], ranking[:1], top=DRIVERS)
