"""A model's card, in Markdown: what it is, its data, how it was judged, its figures and its limits."""

import re
from collections.abc import Iterator
from typing import Any

from broker.scoring.bundle import Model
from training.evaluate.answers import BARE
from training.evaluate.assessment import Assessment
from training.report import tables
from training.report.page import cell_text

CARD = "MODEL_CARD.md"
_FEATURES_SHOWN = 8
_WEAK_F1, _FEW_OBJECTS = 0.5, 50

_SOURCES = {
    "spcc": "The simulations of the Supernova Photometric Classification Challenge "
    "(Kessler et al. 2010, arXiv:1008.1024).",
    "plasticc": "The simulations of the PLAsTiCC training set "
    "(PLAsTiCC team, doi:10.5281/zenodo.2539456, CC BY 4.0).",
    "ztf": "Real ZTF transients with the spectroscopic types of the Bright Transient Survey; photometry from "
    "ANTARES, by way of Demianenko et al. (arXiv:2209.07542). "
    "The redshifts are spectroscopic, and ZTF alerts carry none.",
}
_LEFT_OUT = {
    "paper-test": "The test objects of Garg (2026) were left out of training.",
    "demo": "The objects of the demo were left out of training.",
}
_SAMPLE_LIMITS = {
    "spcc": "It has seen simulations only, made from few core-collapse templates. Expect less on the sky. "
    "Most of the curves begin 40 rest-frame days before their true peak, which betrays the redshift and "
    "which the model can use; the figures for detections only are free of this.",
    "plasticc": "It has seen simulations only, of objects brighter and nearer than most that LSST finds.",
    "ztf": "It has seen only supernovae bright enough for a spectrum. Expect less on faint ones.",
}
_BARE_MEANS = (
    f"The condition '{BARE}' takes away the limits, the position, the host and the redshift, and ends each "
    "curve 15 days after its brightest detection. It shows whether the model knows the class or the data set."
)
_TERMS = (
    "Purity is the share of the objects called a class that belong to it. Completeness is the share of a "
    "class that is called so. F1 is their harmonic mean, and macro F1 its mean over the classes.",
    "ROC-AUC is the chance that a member of the class gets a higher probability than another object. "
    "PR-AUC is the mean purity over all thresholds. For both, 1 is perfect.",
    "The calibration error is the mean gap between a stated probability and the share that was right.",
    "The log-loss is the mean of -ln(probability of the true class), with all classes counting alike but "
    "KN and TDE, which count double. Lower is better.",
    "The prior is the mix of classes that the probabilities assume.",
    "A SHAP value is how far a feature moved a class's score.",
)

# A paragraph, a table or a list.
Block = str | tables.Table | tuple[str, ...]


def sections(model: Model, assessment: Assessment) -> dict[str, list[Block]]:
    """All that the card says, under its headings. The report says it too."""
    manifest = model.manifest
    recipe = model.manifest.recipe
    plainest = next(iter(assessment.conditions))
    learner = "a Random Forest of {:,} trees" if model.trees.link == "identity" else "{:,} boosted trees"
    found: dict[str, list[Block]] = {
        "": [
            manifest.description,
            f"{model.label} is {learner.format(len(model.trees.outputs))} on {len(manifest.features)} "
            f"{manifest.feature_set} features. It reads the bands {', '.join(manifest.bands)} "
            f"of survey {model.survey.name}, and these kinds of point: {', '.join(manifest.kinds)}. "
            "snbroker evaluate measured the figures below.",
        ],
        "Data": [
            tuple(map(_describe, recipe.get("sources", ())))
            or _SOURCES.get(recipe.get("data", ""), "A labelled table."),
            _LEFT_OUT.get(recipe.get("leave_out", ""), ""),
            tables.classes(model, assessment),
        ],
        "Protocol": [tables.method(assessment), _BARE_MEANS if BARE in assessment.conditions else ""],
        "Figures": [
            tables.overall(assessment),
            tables.by_age(assessment, plainest),
            tables.by_class(assessment, plainest),
            tables.by_class_and_condition(assessment),
            tables.by_class_and_age(assessment, plainest),
            tables.early(assessment) if assessment.early else "",
            tables.forecast(assessment) if assessment.forecast else "",
            tables.leading_features(model, assessment, _FEATURES_SHOWN),
        ],
        "Limits": [tuple(_limits(model, assessment, plainest))],
        "Terms": [_TERMS],
    }
    return {heading: [block for block in blocks if block] for heading, blocks in found.items()}


def model_card(model: Model, assessment: Assessment) -> str:
    parts = []
    for heading, blocks in sections(model, assessment).items():
        parts += [f"## {heading}" if heading else f"# {model.manifest.name}", *map(_markdown, blocks)]
    return "\n\n".join(parts) + "\n"


def _describe(source: dict[str, Any]) -> str:
    imitated = " Its curves were observed anew, as alerts would show them, and do not judge the model."
    about = source["about"] or source["path"] or source["formula"]
    return f"{about}.{imitated if source['form'] in ('difference', 'total') else ''}"


def _limits(model: Model, assessment: Assessment, condition: str) -> Iterator[str]:
    recipe = model.manifest.recipe
    if recipe.get("data") in _SAMPLE_LIMITS:
        yield _SAMPLE_LIMITS[recipe["data"]]
    yield from recipe.get("limits", ())
    yield "Any object is given one of its classes, even if it belongs to none. A high novelty can show that."
    if model.calibration:
        yield "The probabilities assume the prior above. A configuration can state another."
    else:
        yield "The probabilities are not calibrated."
    if not (recipe.get("augment") or recipe.get("alerts")):
        yield "It was trained on whole curves only, so its early answers are weak."
    scores = assessment.conditions[condition].by_class
    if weak := [name for name in scores if scores[name]["f1"].value < _WEAK_F1]:
        yield f"F1 is below {_WEAK_F1} for {', '.join(weak)}."
    if few := [name for name, count in assessment.objects.items() if 0 < count < _FEW_OBJECTS]:
        yield f"The figures rest on fewer than {_FEW_OBJECTS} objects each for {', '.join(few)}."


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return _literal(block)
    if not isinstance(block, tables.Table):
        return "\n".join(f"- {_literal(item)}" for item in block)
    rows = [block.header, ["---"] * len(block.header), *(map(cell_text, row) for row in block.rows)]
    return f"{block.caption}:\n\n" + "\n".join(f"| {' | '.join(map(_literal, row))} |" for row in rows)


def _literal(text: str) -> str:
    """Class names come from the user's files, and must not turn into markup."""
    return re.sub(r"([\\`*\[\]<>|])", r"\\\1", " ".join(text.split()))
