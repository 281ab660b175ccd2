"""An object's view as a matplotlib figure, for a file."""

from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from broker.core.photometry import DETECTION_SNR
from broker.errors import InputError
from broker.plot.view import BandCurve, ObjectView

FORMATS = (".png", ".pdf", ".svg")
NJY_PER_MICROJY = 1000

_FOR, _AGAINST = "#2fb37c", "#e8504f"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # an id with dollar signs stays text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.titlelocation": "left",
    "legend.frameon": False,
}


def save_figure(view: ObjectView, path: Path, all_dates: bool = False) -> None:
    """The format follows the extension. Unless `all_dates`, the time axis spans the detections."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: the name of a plot ends in {', '.join(FORMATS)}")
    if not view.n_points:
        raise InputError(f"Object {view.object_id!r} has no point that model {view.model} can use")
    with rc_context(_STYLE):
        draw(view, all_dates).savefig(path, dpi=160)


def draw(view: ObjectView, all_dates: bool = False) -> Figure:
    figure = Figure(figsize=(9, 8.5 if view.classes else 4.5), layout="constrained")
    verdict = "too few detections to classify"
    if view.classes:
        verdict = f"{view.classes[0].name} {view.classes[0].probabilities[-1]:.3f}"
        top, bottom = figure.subfigures(2, height_ratios=(3, 1.1), squeeze=False).flat
        curve_axes, probability_axes = top.subplots(2, sharex=True, height_ratios=(2, 1))
        _draw_probabilities(probability_axes, view)
        _draw_drivers(bottom.subplots(), view)
    else:
        curve_axes = figure.subplots()
        curve_axes.set_xlabel("MJD")
    figure.suptitle(f"{view.object_id}: {verdict}", fontsize=13, fontweight="bold")

    dates = [mjd for band in view.bands for mjd in band.mjd]
    first, last = (min(dates), max(dates)) if all_dates else view.focus
    margin = max(0.02 * (last - first), 1)
    for band in view.bands:
        _draw_band(curve_axes, band, view.fit_mjd, first - margin, last + margin)
    curve_axes.axhline(0, color="0.7", linewidth=0.6, zorder=0)
    curve_axes.set(xlim=(first - margin, last + margin), ylabel="Flux (µJy)")
    curve_axes.set_title(_facts(view), fontsize=9, color="0.35")
    _legend(curve_axes)
    return figure


def _facts(view: ObjectView) -> str:
    facts = [f"{view.n_detections} detections in {view.n_points} points"]
    if np.isfinite(view.redshift):
        facts.append(f"redshift {view.redshift:.3f}" if view.redshift else "Galactic")
    if np.isfinite(view.novelty):
        facts.append(f"novelty {view.novelty:.2f}")
    return " · ".join([*facts, f"model {view.model}"])


def _draw_band(axes: Axes, band: BandCurve, fit_mjd: list[float], first: float, last: float) -> None:
    """Detections are filled, forced photometry is open, and limits are triangles."""
    mjd, kinds = np.array(band.mjd), np.array(band.kind)
    flux, error = np.array([band.flux, band.flux_err]) / NJY_PER_MICROJY
    shown = (mjd >= first) & (mjd <= last)
    for kind, face, alpha in (("forced", "white", 0.55), ("detection", band.colour, 1.0)):
        own = shown & (kinds == kind)
        style: dict[str, Any] = {"color": band.colour, "mfc": face, "ms": 4, "linewidth": 0.8, "alpha": alpha}
        axes.errorbar(mjd[own], flux[own], error[own], fmt="o", **style)
    limits = shown & (kinds == "limit")
    axes.plot(
        mjd[limits], DETECTION_SNR * error[limits], "v", color=band.colour, mfc="white", ms=4, alpha=0.55
    )
    times = np.array(fit_mjd)
    fit = np.where((times >= first) & (times <= last), band.fit, np.nan) / NJY_PER_MICROJY
    axes.plot(times, fit, color=band.colour, linewidth=1.2, label=band.name)


def _draw_probabilities(axes: Axes, view: ObjectView) -> None:
    for track in view.classes:
        if track.notable:
            (line,) = axes.step(
                view.epochs, track.probabilities, where="post", marker="o", markevery=[-1], ms=3
            )
            line.set(color=track.colour, label=track.name)
    axes.set(ylim=(-0.03, 1.03), xlabel="MJD", ylabel="Probability")
    _legend(axes)


def _draw_drivers(axes: Axes, view: ObjectView) -> None:
    labels = []
    for driver in view.drivers:
        value = "not measured" if driver.value is None else f"{driver.value:.3g} {driver.unit}".strip()
        labels.append(fill(f"{driver.meaning}: {value}", 75))
    pushes = [driver.contribution for driver in view.drivers]
    colours = [_AGAINST if push < 0 else _FOR for push in pushes]
    axes.barh(range(len(pushes)), pushes, color=colours, height=0.6)
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.axvline(0, color="0.4", linewidth=0.6)
    axes.invert_yaxis()
    axes.set_xlabel(f"Contribution to the score for {view.classes[0].name} (TreeSHAP)")


def _legend(axes: Axes) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
