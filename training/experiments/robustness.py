"""A recipe beside the `shape` features, when the survey, the inputs or the learner change."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from msgspec.structs import replace

from broker.core.arrays import Array
from training import metrics
from training.data.datasets import Labelled
from training.experiments import samples
from training.experiments.inputs import StudyInputs
from training.experiments.study import Findings
from training.experiments.trial import Split, Trial
from training.fit.model import fit
from training.recipe import Augment, Recipe, TemplateSettings, TreeSettings
from training.report import charts

Scorer = Callable[[Labelled], Array]  # a trained model: from objects to their probabilities
Comparisons = dict[str, dict[str, Mapping[str, float]]]  # by condition, then by model: its scores

_AUGMENTED = "shape_augmented"
_FOREST = TreeSettings(learner="forest", rounds=100, params={"class_weight": "balanced", "max_samples": 0.5})
_SEASON = (50, 100)  # days before and after the peak


def degradations(bands: tuple[str, ...]) -> dict[str, Callable[[Labelled], Labelled]]:
    return {
        "half_the_nights": partial(samples.thinned, share=0.5),
        "quarter_of_the_nights": partial(samples.thinned, share=0.25),
        **{f"no_{band}_band": partial(samples.without_bands, bands=[band]) for band in bands},
        "random_start": partial(samples.random_start, most_days=30),
        "twice_the_noise": partial(samples.noisier, factor=2),
        **{f"cut_at_{days}_days": partial(samples.cut, days=days) for days in (20, 5)},
    }


def robustness(
    recipe: Recipe, labelled: Labelled, split: Split, inputs: StudyInputs, findings: Findings
) -> None:
    """The recipe's first class is Ia."""
    train, test = split
    plasticc = inputs.plasticc.regroup(recipe.groups())  # read first, so that its absence shows at once
    blind = samples.photometry_alone(labelled)
    with_redshift = samples.photometry_alone(labelled, keep=("redshift", "redshift_err"))
    findings.say(
        f"The paper leaves these tests for future work. {recipe.features} and shape get the same trees, "
        f"trained on the same whole curves, so that only the features differ. {_AUGMENTED} is trained as "
        "the shipped models are, with augmentation and templates, but on far fewer curves. None sees a "
        "redshift unless the row says so. Most SPCC curves begin 40 rest-frame days before the true peak, "
        "which betrays the redshift; a random start takes that away."
    )
    augmented = _augmented(inputs, with_redshift.take(train))
    models = _pair(recipe, blind.take(train)) | augmented

    as_trained, retrained = {"unchanged": _scores(models, blind.take(test))}, {}
    for condition, degrade in findings.steps(degradations(labelled.survey.bands)):
        poorer = degrade(blind)
        as_trained[condition] = _scores(models, poorer.take(test))
        retrained[f"{condition}_retrained"] = _scores(_pair(recipe, poorer.take(train)), poorer.take(test))
    _present(findings, as_trained, "Poorer test curves, the models as they were trained")
    _present(findings, retrained, "Trained again on equally poor curves")

    informed = _pair(recipe, with_redshift.take(train)) | augmented
    forests = _pair(inputs.sized(replace(recipe, trees=_FOREST)), blind.take(train))
    changed = {
        "host_redshift_added": _scores(informed, with_redshift.take(test)),
        "random_forest": _scores(forests, blind.take(test)),
    }
    _present(findings, changed, "Another input, another learner")
    _another_survey(findings, models, samples.as_survey(samples.photometry_alone(plasticc), labelled.survey))


def _another_survey(findings: Findings, models: Mapping[str, Scorer], plasticc: Labelled) -> None:
    findings.say(
        f"The models trained on SPCC then meet the {plasticc.size:,} supernovae of types Ia, Ibc and II in "
        f"the PLAsTiCC training set, in griz, of which {(plasticc.labels == 0).mean():.0%} are Ia: a PR-AUC "
        "of that much is chance. Its curves last three years, and those of SPCC one season, so they are "
        f"also cut to {_SEASON[0]} days before and {_SEASON[1]} after their strongest point."
    )
    views = {"plasticc_whole": plasticc, "plasticc_one_season": samples.around_peak(plasticc, *_SEASON)}
    _present(findings, {name: _scores(models, view) for name, view in views.items()}, "Tested on PLAsTiCC")


def _pair(recipe: Recipe, training: Labelled) -> dict[str, Scorer]:
    """The recipe's trees on its own features and on `shape`."""
    return {name: _trained(replace(recipe, features=name), training) for name in (recipe.features, "shape")}


def _trained(recipe: Recipe, training: Labelled) -> Scorer:
    """If the objects have redshifts and the features do not use them, they become one more feature."""
    has_redshifts = np.isfinite(training.curves.context["redshift"]).any()

    def tabulated(objects: Labelled) -> Trial:
        trial = Trial.of(recipe, objects)
        unused = has_redshifts and "redshift" not in trial.names
        return trial.adding("redshift", objects.curves.context["redshift"]) if unused else trial

    grown = tabulated(training).grow(np.arange(training.size))
    return lambda objects: grown.probabilities(tabulated(objects).features)


def _augmented(inputs: StudyInputs, training: Labelled) -> dict[str, Scorer]:
    recipe = Recipe(
        name=_AUGMENTED,
        survey=training.survey,
        augment=Augment(curves=150_000, redshift_factor=(0.8, 1.3), jitter=0.5),
        templates=TemplateSettings(folds=2),
        trees=TreeSettings(rounds=200),
    )
    model = fit(inputs.sized(recipe), training)
    return {_AUGMENTED: lambda objects: model.score(objects.curves).probabilities}


def _scores(models: Mapping[str, Scorer], objects: Labelled) -> dict[str, Mapping[str, float]]:
    return {
        name: metrics.binary_scores(objects.labels == 0, score(objects)[:, 0])
        for name, score in models.items()
    }


def _present(findings: Findings, rows: Comparisons, caption: str) -> None:
    for condition, by_model in rows.items():
        for model, scores in by_model.items():
            for score in ("f1", "pr_auc", "roc_auc"):
                findings.record(f"{model}_{condition}_{score}", scores[score])
    models = list(next(iter(rows.values())))

    def column(model: str, score: str) -> list[float]:
        return [by_model[model][score] if model in by_model else np.nan for by_model in rows.values()]

    titles = {"f1": "F1", "pr_auc": "PR-AUC"}
    columns = {
        f"{model} {title}": column(model, score) for score, title in titles.items() for model in models
    }
    names = [condition.removesuffix("_retrained").replace("_", " ") for condition in rows]
    findings.table(["", *columns], zip(names, *columns.values(), strict=True), caption)
    chart = charts.dots(names, {model: column(model, "pr_auc") for model in models}, "PR-AUC")
    findings.figure(chart, f"{caption}.")
