"""Vicedomini et al. (2020): light-curve statistics, a forest and three networks, on PLAsTiCC and SPCC."""

import logging
from collections.abc import Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from broker.features.statistics import NAMES, REDUCED
from broker.surveys import DES
from training.data.datasets import PLASTICC_CLASSES, Groups, Labelled
from training.experiments import negative_flux, networks, samples
from training.experiments.comparison import FOLDS, Outcome, judge, repeated_folds
from training.experiments.inputs import StudyInputs
from training.experiments.relevance import relevant_features
from training.experiments.study import Findings, Study
from training.experiments.trial import Classifier, Trial
from training.recipe import Recipe, TreeSettings
from training.report import charts

log = logging.getLogger(__name__)

_SUPERNOVAE = ("Ia", "Ia-91bg", "Iax", "II", "Ibc", "SLSN")
_PERIODIC = ("RRL", "Mira", "EB")
_OTHER = tuple(name for name in PLASTICC_CLASSES.values() if name not in _SUPERNOVAE + _PERIODIC)

_INTRODUCTION = (
    "Statistical characterization and classification of astronomical transients with Machine Learning in "
    "the era of the Vera C. Rubin Observatory (arXiv:2007.01240). The paper drew up to 35,000 objects a "
    "class from PLAsTiCC's test set. This run uses its training set, which is far smaller and brighter, so "
    "the PLAsTiCC figures are of different samples. The SPCC sample is as published.",
    "Classes are balanced, and each fold is an 80/20 split. An error is the share of a type that goes to a "
    "wrong class. Only the columns marked pruned, and the part negative-flux, use the paper's preparation "
    "of the data, which depends on the label.",
    "The forest is a Random Forest of 100 trees on the paper's statistics. The column shape is XGBoost on "
    "snbroker's own features, with no augmentation, templates, redshift or position.",
    networks.DESCRIPTION,
)

_REPEATS = 2  # of the cross-validation on PLAsTiCC, whose samples are small
_FOREST = TreeSettings(learner="forest", rounds=100)
_BOOSTED = TreeSettings(
    rounds=150,
    early_stopping=None,
    params={"max_depth": 4, "learning_rate": 0.1, "colsample_bytree": 0.3, "max_bin": 64},
)


class Task(NamedTuple):
    groups: Groups
    data: str = "plasticc"
    griz: bool = False  # PLAsTiCC without u and y
    reduced: tuple[str, ...] = REDUCED
    method: str = "M2"  # the paper's treatment of negative flux


TASKS = {
    "periodic": Task({"periodic": _PERIODIC, "non-periodic": _SUPERNOVAE + _OTHER}, method="M1"),
    "sn-vs-all": Task({"SN": _SUPERNOVAE, "other": _OTHER}),
    "ia-vs-ii": Task(("Ia", "II")),
    "spcc-ia-vs-ii": Task(("Ia", "II"), data="spcc"),
    "ia-vs-slsn": Task({"Ia": ("Ia", "Ia-91bg", "Iax"), "SLSN": ("SLSN",)}),
    "six-class": Task(_SUPERNOVAE, reduced=tuple("ms" if name == "pdfp" else name for name in REDUCED)),
}
_GRIZ = TASKS["ia-vs-ii"]._replace(griz=True)


@cache
def published(part: str) -> dict[str, float]:
    """The paper's figures as fractions, by the name of the result."""
    tables = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()).get(part, [])
    return {
        f"{column}_{score}": round(percent / 100, 3)
        for table in tables
        for score in table.keys() - {"columns"}
        for column, percent in zip(table["columns"], table[score], strict=True)
    }


class Vicedomini:
    """The paper's samples and classifiers, which the parts share."""

    def __init__(self, inputs: StudyInputs) -> None:
        self.inputs = inputs

    def sample(self, task: Task, as_paper: str | None = None) -> Labelled:
        """The same objects either way. `as_paper` prunes PLAsTiCC and names the method for negative flux."""
        labelled = self.inputs.spcc if task.data == "spcc" else self.inputs.plasticc
        if as_paper:
            pruned = labelled if task.data == "spcc" else negative_flux.pruned(labelled)
            labelled = negative_flux.METHODS[as_paper](pruned)
        labelled = samples.photometry_alone(samples.balanced(labelled, task.groups))
        return (
            samples.without_bands(labelled, set(labelled.survey.bands) - set(DES.bands))
            if task.griz
            else labelled
        )

    def trial(self, labelled: Labelled, features: str = "statistics") -> Trial:
        trees = _FOREST if features == "statistics" else _BOOSTED
        recipe = Recipe(name=features, survey=labelled.survey, features=features, trees=trees)
        trial = Trial.of(self.inputs.sized(recipe), labelled)
        return trial.using(np.compress(~np.isnan(trial.features).all(axis=0), trial.names).tolist())

    @cached_property
    def optimisers(self) -> list[str]:
        if not networks.available():
            log.warning(networks.MISSING)
        return list(networks.OPTIMISERS) if networks.available() else []

    def classifiers(self, trial: Trial) -> dict[str, Classifier]:
        updates = 5 if self.inputs.tiny else networks.UPDATES
        return {"forest": trial} | {
            name: networks.perceptron(trial, name, updates) for name in self.optimisers
        }


def _statistic(feature: str) -> str:
    return feature.partition("_")[0]


def _tabulate(findings: Findings, prefix: str, outcomes: Mapping[str, Outcome], caption: str) -> None:
    """Record every score of every outcome, and show it with the paper's."""
    rows: dict[str, list[str]] = {}
    for column, outcome in outcomes.items():
        for score, ours in outcome.scores().items():
            paper = published(findings.part).get(name := f"{prefix}{column}_{score}")
            findings.record(name, ours, paper)
            cell = "-" if np.isnan(ours) else f"{100 * ours:.1f}"
            row = rows.setdefault(score, [score.replace("_", " ")])
            row.append(cell if paper is None else f"{cell} ({100 * paper:g})")
    header = ["", *(column.replace("_", " ") for column in outcomes)]
    findings.table(header, rows.values(), f"{caption}, in percent; the paper's in brackets")


def _contenders(study: Vicedomini, task: Task, labelled: Labelled) -> dict[str, Classifier]:
    full = study.trial(labelled)
    reduced = study.classifiers(full.using(name for name in full.names if _statistic(name) in task.reduced))
    contenders: dict[str, Classifier] = {"shape": study.trial(labelled, "shape")}
    for name, classifier in study.classifiers(full).items():
        contenders |= {name: classifier, f"{name}_reduced": reduced[name]}
    if task.data == "plasticc":
        contenders["forest_pruned"] = study.trial(study.sample(task, task.method))
    return contenders


def _compare(study: Vicedomini, task: Task, findings: Findings) -> None:
    labelled, prefix = study.sample(task), "griz_" * task.griz
    repeats = 1 if task.data == "spcc" or study.inputs.tiny else _REPEATS
    splits = repeated_folds(labelled.labels, repeats)
    bands = DES.bands if task.griz else labelled.survey.bands
    findings.say(
        f"{labelled.size // len(labelled.classes):,} objects in each class, in {''.join(bands)}: "
        f"{len(bands) * len(NAMES)} statistics, or {len(bands) * len(task.reduced)} when reduced. "
        f"The trees are tested on {len(splits)} folds, and the networks on {FOLDS} of them."
    )
    outcomes = {
        name: judge(classifier, labelled, splits if isinstance(classifier, Trial) else splits[:FOLDS])
        for name, classifier in findings.steps(_contenders(study, task, labelled))
    }

    shape, forest = outcomes["shape"], outcomes["forest"]
    lead = shape.lead_over(forest)
    for suffix, value in zip(("", "_low", "_high"), lead, strict=True):
        findings.record(f"{prefix}shape_lead{suffix}", value)
    accuracies = {"shape": shape.accuracy, "forest": forest.accuracy, "shape minus forest": lead}
    findings.table(["", "Accuracy (95% interval)"], accuracies.items())
    _tabulate(findings, prefix, outcomes, "All scores")
    ours = np.array([outcome.accuracy for outcome in outcomes.values()])
    papers = np.array([published(findings.part).get(f"{prefix}{name}_accuracy", np.nan) for name in outcomes])
    chart = charts.dots(list(outcomes), {"snbroker": ours, "paper": papers}, "Accuracy")
    findings.figure(chart, "Accuracy, with 95% intervals.")
    for name in ("forest", "shape"):
        chart = charts.confusion_matrix(outcomes[name].confusion / repeats, labelled.classes)
        findings.figure(chart, f"Confusion of {name}, in percent of each true class.")


def classification(study: Vicedomini, name: str, findings: Findings) -> None:
    if not study.optimisers:
        findings.say(networks.MISSING)
    for task in [TASKS[name], _GRIZ] if name == "ia-vs-ii" else [TASKS[name]]:
        _compare(study, task, findings)


def negative_fluxes(study: Vicedomini, findings: Findings) -> None:
    findings.say(
        "M1 replaces a negative flux with the least positive one of that day in the object's class, M2 "
        "with 0.001, and M3 drops the point. PLAsTiCC is first pruned with limits for each class. M1 and "
        "the pruning use the label, so neither can be applied to an unknown object; M2 unpruned is what a "
        "broker can do. One 80/20 split, as in the paper."
    )
    if not study.optimisers:
        findings.say(networks.MISSING)
    for name in ("sn-vs-all", "spcc-ia-vs-ii"):
        task, outcomes = TASKS[name], {}
        methods = {method: method for method in negative_flux.METHODS} | (
            {"M2_unpruned": None} if task.data == "plasticc" else {}
        )
        for method, as_paper in findings.steps(methods):
            labelled = study.sample(task, as_paper)
            split = repeated_folds(labelled.labels, 1)[:1]
            classifiers = study.classifiers(study.trial(labelled))
            outcomes[method] = {
                learner: judge(classifier, labelled, split) for learner, classifier in classifiers.items()
            }
        learners = list(outcomes["M2"])
        for learner in learners:
            columns = {method: by_learner[learner] for method, by_learner in outcomes.items()}
            _tabulate(findings, f"{task.data}_{learner}_", columns, f"{name}, {learner}")
        series = {
            method: [outcome.accuracy for outcome in by_learner.values()]
            for method, by_learner in outcomes.items()
        }
        findings.figure(charts.dots(learners, series, "Accuracy"), f"{name}, with 95% intervals.")


def selection(study: Vicedomini, findings: Findings) -> None:
    findings.say(
        "The paper only cites ΦLAB, so this is a ΦLAB-style selection: shuffled copies of the features set "
        "a noise level for Random Forest importance, and LASSO decides among the weakly relevant. It sees "
        "the training objects of one 80/20 split; the forests are tested on the rest."
    )
    tasks = {
        name: _GRIZ if name == "ia-vs-ii" else task for name, task in TASKS.items() if name != "periodic"
    }
    stages = ("first quarter", "second quarter", "third quarter", "last quarter", "rejected")
    counts, rows = np.zeros((len(NAMES), len(stages))), []
    for name, task in findings.steps(tasks):
        labelled = study.sample(task)
        trial = study.trial(labelled)
        split = repeated_folds(labelled.labels, 1)[:1]
        ranking = relevant_features(trial, split[0][0])
        for feature in trial.names:
            stage = 4 * ranking.index(feature) // len(ranking) if feature in ranking else -1
            counts[NAMES.index(_statistic(feature)), stage] += 1
        with_all = judge(trial, labelled, split).accuracy
        with_chosen = judge(trial.using(ranking), labelled, split).accuracy if ranking else np.nan
        findings.record(f"{name}_share_kept", len(ranking) / len(trial.names))
        findings.record(f"{name}_all_accuracy", with_all)
        findings.record(f"{name}_selected_accuracy", with_chosen)
        rows.append((name, len(trial.names), len(ranking), with_all, with_chosen, ", ".join(ranking[:3])))
    findings.table(["Task", "Features", "Kept", "Accuracy with all", "With those kept", "Leading"], rows)

    shares = counts / counts.sum(axis=1, keepdims=True)
    order = np.argsort(-shares @ np.arange(len(stages))[::-1])
    for row in order:
        findings.record(f"{NAMES[row]}_share_kept", 1 - shares[row, -1])
    names = [NAMES[row] + " *" * (NAMES[row] in REDUCED) for row in order]
    chart = charts.stacked_bars(
        names, dict(zip(stages, shares[order].T, strict=True)), "Share of all tasks and bands"
    )
    findings.figure(
        chart, "Places in the tasks' rankings (the paper's Figure 5). * marks those that it kept."
    )


def study(inputs: StudyInputs) -> Study:
    shared = Vicedomini(inputs)
    return Study(
        "Vicedomini et al. (2020), repeated",
        _INTRODUCTION,
        {
            "negative-flux": partial(negative_fluxes, shared),
            "selection": partial(selection, shared),
            **{name: partial(classification, shared, name) for name in TASKS},
        },
    )
