"""Why the likeliest class beat the next, as an astronomer would say it.

A feature's lead is its contribution to the winner less that to the runner-up. Leads are added up by the
features' groups. The groups that weigh most are named, each with one measurement as evidence.
"""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.batch import Records
from broker.features.base import Feature
from broker.scoring.bundle import Model
from broker.scoring.explain import class_contributions, drivers_of

_MOST_REASONS = 3
_LEAST_SHARE = 0.1  # of all groups' weight, for one to be named
_TEMPLATE_UNIT = "log odds"
_CONTRAST = re.compile(r"colour (.*): \((\w+) - (\w+)\) / ")
_PERCENT_UNITS = {"share": "%", "of peak": "% of the peak", "of peak per day": "% of the peak a day"}
_FAMILIAR_UNITS = ("days", "mag", "mag/day", "arcsec", "deg", *_PERCENT_UNITS)
_SILENT_UNITS = ("", "ratio", "contrast", "points", "errors")


class _Contest(NamedTuple):
    """One curve's two likeliest classes, the winner first."""

    names: tuple[str, str]
    probabilities: tuple[float, float]
    values: Array
    leads: Array
    usual: tuple[Array | None, Array | None]  # [16th, 50th and 84th percentile, feature]


def explanations_of(model: Model, records: Records) -> dict[str, list[Any]]:
    """The fields `explanation` and `why` of each classified alert."""
    features, probabilities = records.scores.features, records.scores.probabilities
    ranked = np.argsort(-probabilities, axis=1, kind="stable")[:, :2]
    shifts = class_contributions(model, features, ranked[:, 0])
    leads = shifts - class_contributions(model, features, ranked[:, 1])
    ages = records.summaries["age_days"][records.classified]
    groups = np.array([f.group for f in model.features])
    members = {str(group): np.flatnonzero(groups == group) for group in np.unique(groups)}
    texts = []
    for row, (first, second) in enumerate(ranked.tolist()):
        contest = _Contest(
            (model.classes[first], model.classes[second]),
            (probabilities[row, first], probabilities[row, second]),
            features[row],
            leads[row],
            (model.usual_values(first, ages[row]), model.usual_values(second, ages[row])),
        )
        texts.append(_verdict(contest, model.features, members))
    return {"explanation": drivers_of(model, features, shifts), "why": texts}


def _verdict(contest: _Contest, features: tuple[Feature, ...], members: dict[str, Array]) -> str:
    weights = {group: float(contest.leads[columns].sum()) for group, columns in members.items()}
    least = max(_LEAST_SHARE * sum(map(abs, weights.values())), 1e-6)
    ranked = sorted(weights, key=lambda group: -weights[group])
    reasons = [group for group in ranked[:_MOST_REASONS] if weights[group] >= least]
    (winner, rival), (high, low) = contest.names, map(_percent, contest.probabilities)
    start = f"{winner} ({high}) rather than {rival} ({low})"
    if reasons:
        listed = " and ".join(filter(None, [", ".join(reasons[:-1]), reasons[-1]]))
        sentences = [f"{start}, for its {listed}."]
    else:
        sentences = [
            f"{start}, mainly as the model expects {winner} more often; nothing here stands out for it."
        ]
    sentences += [
        f"{group.capitalize()}: {_evidence(contest, features, members[group], 0)}." for group in reasons
    ]
    if weights[against := ranked[-1]] <= -least:
        sentences.append(
            f"Its {against} speaks for {rival}: {_evidence(contest, features, members[against], 1)}."
        )
    return " ".join(sentences)


def _evidence(contest: _Contest, features: tuple[Feature, ...], columns: Array, side: int) -> str:
    """What in one group speaks most for the winner (side 0) or for the runner-up (side 1)."""
    leads = contest.leads * (-1 if side else 1)
    helping = [column for column in columns[np.argsort(-leads[columns])].tolist() if leads[column] > 0]
    templates = [column for column in helping if features[column].unit == _TEMPLATE_UNIT]
    measured = [c for c in helping if c not in templates and math.isfinite(contest.values[c])]
    phrases = []
    if templates and leads[templates].sum() >= leads[measured[:1]].sum():
        phrases = _template_fit(contest, features, side)
    # The trees weigh features together, so one can help a class without being typical of it.
    typical = [column for column in measured if _is_typical(contest, column, side)]
    familiar = [
        c for c in typical if _is_familiar(features[c]) and leads[c] >= _LEAST_SHARE * leads[typical[0]]
    ]
    if familiar or (typical and not phrases):
        phrases.append(_measurement(contest, features, (familiar or typical)[0]))
    if phrases:
        return ", and ".join(phrases)
    if measured:
        return f"several measurements taken together, above all the {_subject(features[measured[0]])}"
    if templates:
        return "the way in which it fits the other classes' templates"
    return f"the {_subject(features[helping[0]])} is not known"


def _template_fit(contest: _Contest, features: tuple[Feature, ...], side: int) -> list[str]:
    fits = {
        f.name: value for f, value in zip(features, contest.values, strict=True) if f.unit == _TEMPLATE_UNIT
    }
    own, other = contest.names[side], contest.names[1 - side]
    if fits.get(f"match_{own}", np.nan) > fits.get(f"match_{other}", np.nan):
        return [f"it fits the {own} templates better than the {other} ones"]
    if fits.get(f"match_{own}", np.nan) > 0:
        return [f"it fits the {own} templates best"]
    return [f"it does not fit the {other} templates"] if fits.get(f"match_{other}", np.nan) < 0 else []


def _is_familiar(feature: Feature) -> bool:
    """Whether an astronomer would have a feel for its value."""
    return (
        feature.unit in _FAMILIAR_UNITS
        or feature.name == "redshift"
        or bool(_CONTRAST.match(feature.meaning))
    )


def _is_typical(contest: _Contest, column: int, side: int) -> bool:
    """Whether the value is nearer to this side's usual one than to the other's, as far as is known."""
    if contest.usual[0] is None or contest.usual[1] is None:
        return True
    low, middle, high = np.stack([contest.usual[0][:, column], contest.usual[1][:, column]], axis=1)
    distances = np.abs(contest.values[column] - middle) / (high - low + 1e-6)
    return not distances[side] >= distances[1 - side]


def _measurement(contest: _Contest, features: tuple[Feature, ...], column: int) -> str:
    feature = features[column]
    unit = _PERCENT_UNITS.get(feature.unit, "" if feature.unit in _SILENT_UNITS else f" {feature.unit}")
    subject = _subject(feature)
    if colour := _CONTRAST.match(feature.meaning):
        subject, unit = f"colour {colour[3]} - {colour[2]} {colour[1]}", " mag"
    sign = -1 if "rate of fading" in subject and contest.values[column] < 0 else 1
    subject = subject.replace("fading", "brightening") if sign < 0 else subject

    def shown(value: float) -> str:
        if colour:
            contrast = min(max(value, -0.99), 0.99)
            value = 2.5 * math.log10((1 + contrast) / (1 - contrast))
        value = sign * float(value) * (100 if feature.unit in _PERCENT_UNITS else 1)
        if unit == " mag":
            return f"{round(value, 1 if abs(value) > 5 else 2) + 0.0:g}"
        return f"{float(f'{value:.2g}') + 0.0:g}" if abs(value) < 100 else f"{value:,.0f}"

    ranges = [
        f"for {name} "
        + " to ".join(dict.fromkeys(map(shown, usual[:: 2 * sign, column])))
        + "%" * unit.startswith("%")
        for name, usual in zip(contest.names, contest.usual, strict=True)
        if usual is not None and np.isfinite(usual[:, column]).all()
    ]
    compared = f" (usual {', '.join(ranges)})" if ranges else ""
    return f"the {subject} is {shown(contest.values[column])}{unit}{compared}"


def _subject(feature: Feature) -> str:
    """The meaning without the remarks that follow it."""
    subject = re.split("[:;]", feature.meaning)[0].removeprefix("the ")
    return re.sub(r"^(?=\w - \w )", "colour ", subject).replace("flux / error", "signal-to-noise ratio")


def _percent(probability: float) -> str:
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"
