"""A trial beside the `shape` features, when the survey, the inputs or the learner change."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from msgspec.structs import replace

from broker.photometry import Array
from training import metrics
from training.datasets import Labelled
from training.experiments import samples
from training.experiments.sources import Sources
from training.experiments.study import Findings
from training.experiments.trial import Split, Trial
from training.fit import fit
from training.recipe import Augment, Recipe, TemplateSettings, TreeSettings
from training.report import charts

Scorer = Callable[[Labelled], Array]  # a trained model: from objects to their probabilities
Rows = dict[str, dict[str, Mapping[str, float]]]  # by condition, then by model: its scores

_AUGMENTED = "shape_augmented"
_SEASON = (50, 100)  # days before and after the peak


def degradations(bands: tuple[str, ...]) -> dict[str, Callable[[Labelled], Labelled]]:
    return {
        "half_the_nights": partial(samples.thinned, share=0.5),
        "quarter_of_the_nights": partial(samples.thinned, share=0.25),
        **{f"no_{band}_band": partial(samples.without_bands, bands=[band]) for band in bands},
        "twice_the_noise": partial(samples.noisier, factor=2),
        **{f"cut_at_{days}_days": partial(samples.cut, days=days) for days in (20, 5)},
    }


def robustness(trial: Trial, labelled: Labelled, split: Split, sources: Sources, findings: Findings) -> None:
    """`trial` is of the labelled objects, and its first class is Ia."""
    train, test = split
    plasticc = sources.plasticc  # read first, so that its absence is not found only after minutes
    blind = samples.photometry_alone(labelled)
    recipes = {trial.recipe.features: trial.recipe, "shape": replace(trial.recipe, features="shape")}
    findings.say(
        f"The paper leaves these tests for future work. {' and '.join(recipes)} get the same trees, trained "
        f"on the same whole curves, so that only the features differ. {_AUGMENTED} is trained as the "
        "shipped models are, with augmentation and templates, on fewer curves. None sees a redshift unless "
        "the row says so."
    )
    scorers = {name: _trained(recipe, blind.take(train)) for name, recipe in recipes.items()}
    scorers[_AUGMENTED] = _augmented(sources.sized(_augmented_recipe(trial.recipe)), labelled.take(train))

    def scored(objects: Labelled, models: Mapping[str, Scorer]) -> dict[str, Mapping[str, float]]:
        return {
            name: metrics.binary_scores(objects.labels == 0, score(objects)[:, 0])
            for name, score in models.items()
        }

    unchanged = scored(blind.take(test), scorers)
    as_trained: Rows = {"unchanged": unchanged}
    retrained: Rows = {}
    for condition, degrade in findings.steps(degradations(labelled.survey.bands)):
        poorer = degrade(blind)
        as_trained[condition] = scored(poorer.take(test), scorers)
        matched = {name: _trained(recipe, poorer.take(train)) for name, recipe in recipes.items()}
        retrained[f"{condition}_retrained"] = scored(poorer.take(test), matched)
    _present(findings, as_trained, "Poorer test curves, the models as they were trained")
    _present(findings, retrained, "Trained again on equally poor curves")

    forest = TreeSettings(
        learner="forest", rounds=100, params={"class_weight": "balanced", "max_samples": 0.5}
    )
    forests = {
        name: _trained(sources.sized(replace(recipe, trees=forest)), blind.take(train))
        for name, recipe in recipes.items()
    }
    with_redshift = {
        name: _trained(recipe, labelled.take(train), redshift=True) for name, recipe in recipes.items()
    }
    changed: Rows = {
        "host_redshift_added": scored(labelled.take(test), with_redshift | {_AUGMENTED: scorers[_AUGMENTED]}),
        "random_forest": scored(blind.take(test), forests),
    }
    _present(findings, changed, "Another input, another learner")

    assert trial.recipe.classes
    other = samples.as_survey(
        samples.photometry_alone(plasticc.regroup(trial.recipe.classes)), labelled.survey
    )
    findings.say(
        f"The models trained on SPCC then meet the {other.size:,} supernovae of types Ia, Ibc and II in the "
        f"PLAsTiCC training set, in griz, of which {(other.labels == 0).mean():.0%} are Ia: a PR-AUC of "
        "that much is chance. Its curves last three years, and those of SPCC one season, so they are also "
        f"cut to {_SEASON[0]} days before and {_SEASON[1]} after their strongest point."
    )
    views = {"plasticc_whole": other, "plasticc_one_season": samples.around_peak(other, *_SEASON)}
    _present(findings, {name: scored(view, scorers) for name, view in views.items()}, "Tested on PLAsTiCC")


def _trained(recipe: Recipe, training: Labelled, redshift: bool = False) -> Scorer:
    def tabulated(objects: Labelled) -> Trial:
        trial = Trial.of(recipe, objects)
        lacks_redshift = redshift and "redshift" not in trial.names
        return trial.adding("redshift", objects.curves.context["redshift"]) if lacks_redshift else trial

    grown = tabulated(training).grow(np.arange(training.size))
    return lambda objects: grown.probabilities(tabulated(objects).features)


def _augmented_recipe(recipe: Recipe) -> Recipe:
    augment = Augment(curves=100_000, redshift_factor=(0.85, 1.3))
    templates, trees = TemplateSettings(folds=2), TreeSettings(rounds=200)
    return Recipe(name=_AUGMENTED, survey=recipe.survey, augment=augment, templates=templates, trees=trees)


def _augmented(recipe: Recipe, training: Labelled) -> Scorer:
    model = fit(recipe, training)
    return lambda objects: model.score(objects.curves).probabilities


def _present(findings: Findings, rows: Rows, caption: str) -> None:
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
