"""Garg (2026): sixteen interpretable features and XGBoost, for Type Ia against other supernovae in SPCC."""

from collections.abc import Mapping
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from broker.core.arrays import Array
from broker.scoring.explain import contributions
from training import metrics
from training.data.datasets import Labelled
from training.data.splits import folds, hold_out, paper_split
from training.experiments import ablation
from training.experiments.diagnostics import learning_curve, loss_by_round
from training.experiments.inputs import StudyInputs
from training.experiments.robustness import robustness
from training.experiments.study import Findings, Study
from training.experiments.trial import Grown, Split, Trial
from training.recipe import load_recipe
from training.report import charts
from training.report.page import Cell

ScoreRow = Mapping[str, float]

BLOCKS = {
    "brightness": ("g_mean_flux", "r_mean_flux", "r_peak_flux", "i_peak_flux", "z_peak_flux"),
    "colour": ("g-r", "r-i", "i-z"),
    "variability": ("r_std_flux", "i_std_flux", "z_std_flux", "i_amplitude"),
    "temporal": ("r_time_of_peak", "i_time_of_peak", "z_time_of_peak", "time_span"),
}
RANKING = (
    *("z_peak_flux", "i-z", "z_std_flux", "time_span", "r-i"),
    *("r_time_of_peak", "i_time_of_peak", "r_mean_flux", "g-r", "z_time_of_peak"),
)

_BASELINE = {
    **{"f1": 0.844, "pr_auc": 0.927761, "roc_auc": 0.976588},
    **{"accuracy": 0.916745, "precision": 0.762887, "recall": 0.94499},
}
_F1_CHANGES = {  # Table 6
    **{"time_span": -0.034, "z_std_flux": -0.021, "z_peak_flux": -0.019, "i_time_of_peak": -0.017},
    **{"g-r": -0.012, "r-i": -0.010, "i-z": -0.009, "r_peak_flux": 0.002, "i_peak_flux": 0.001},
}
# By the name of the row. The blocks' figures are in the author's repository; the paper only draws them.
_PUBLISHED: dict[str, ScoreRow] = {
    "31_features": {"f1": 0.837, "pr_auc": 0.928, "roc_auc": 0.976},
    "30_features": {"f1": 0.840, "pr_auc": 0.928, "roc_auc": 0.976},
    "16_features": {"f1": 0.844, "pr_auc": 0.928, "roc_auc": 0.976},
    "5_fold": {"f1": 0.841, "pr_auc": 0.923, "roc_auc": 0.975, "f1_sd": 0.006},
    "random_splits": {"f1": 0.845, "pr_auc": 0.923, "roc_auc": 0.976, "f1_sd": 0.003},
    **{f"without_{name}": {"f1": round(_BASELINE["f1"] + change, 3)} for name, change in _F1_CHANGES.items()},
    "without_brightness": {"f1": 0.819},
    "without_colour": {"f1": 0.832},
    "without_variability": {"f1": 0.832},
    "without_temporal": {"f1": 0.798},
    "up_to_brightness": {"f1": 0.75},
    "up_to_temporal": {"f1": 0.844, "pr_auc": 0.928},
    "top_5": {"f1": 0.706973, "pr_auc": 0.745903},
    "top_8": {"f1": 0.796399, "pr_auc": 0.874361},
    "top_10": {"f1": 0.838509, "pr_auc": 0.9169},
}
_INTRODUCTION = (
    "Compact and Physically Interpretable Feature Models for Photometric Type Ia Supernova Classification, "
    "on the simulations of the Supernova Photometric Classification Challenge (Kessler et al. 2010).",
    "Scores are for Ia against all other supernovae, selecting at a probability of 0.5.",
)
_TITLES = {
    **{"f1": "F1", "pr_auc": "PR-AUC", "roc_auc": "ROC-AUC", "f1_sd": "SD of F1"},
    **{"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall"},
}


class Garg:
    """The paper's objects, split and model, which the parts share."""

    def __init__(self, inputs: StudyInputs) -> None:
        self.inputs, self.recipe = inputs, inputs.sized(load_recipe("spcc-compact"))

    @cached_property
    def labelled(self) -> Labelled:
        return self.inputs.spcc.regroup(self.recipe.groups())

    @cached_property
    def split(self) -> Split:
        """Training and validation objects together, and the test objects."""
        train, validation, test = paper_split(self.labelled.labels)
        return np.union1d(train, validation), test

    @cached_property
    def trial(self) -> Trial:
        return Trial.of(self.recipe, self.labelled)

    @cached_property
    def model(self) -> Grown:
        return self.trial.grow(self.split[0])

    @cached_property
    def grid(self) -> list[tuple[Grown, float]]:
        """Each row's trees before the refit, and their PR-AUC on the validation objects."""
        _, validation = self.trial.validation_split(self.split[0])
        rows = [
            self.trial.with_trees(grid=(row,), refit=False).grow(self.split[0])
            for row in self.recipe.trees.grid
        ]
        answers = (grown.probabilities(self.trial.features[validation]) for grown in rows)
        return [
            (grown, self.scores(validation, given)["pr_auc"])
            for grown, given in zip(rows, answers, strict=True)
        ]

    @cached_property
    def winner(self) -> int:
        return int(np.argmax([pr_auc for _, pr_auc in self.grid]))

    @cached_property
    def settled(self) -> Trial:
        """The winning row and its number of rounds, with nothing left to choose."""
        rounds = len(self.grid[self.winner][0].trees.outputs)
        row = self.recipe.trees.grid[self.winner]
        return self.trial.with_trees(grid=(row,), rounds=rounds, early_stopping=None)

    def scores(self, objects: Array, probabilities: Array) -> ScoreRow:
        return metrics.binary_scores(self.labelled.labels[objects] == 0, probabilities[:, 0])

    @cached_property
    def test_answers(self) -> Array:
        return self.model.probabilities(self.trial.features[self.split[1]])

    def run(self, findings: Findings, variants: Mapping[str, Trial]) -> dict[str, ScoreRow]:
        """The test scores of each variant, each by the whole protocol."""
        return {
            name: self.scores(
                self.split[1], self.test_answers if trial.names == self.trial.names else trial(*self.split)
            )
            for name, trial in findings.steps(variants)
        }


def _compare(findings: Findings, rows: Mapping[str, ScoreRow], names: tuple[str, ...], caption: str) -> None:
    """Record and tabulate these scores of each row, beside the paper's."""
    cells = []
    for row, scores in rows.items():
        pairs = [(scores[name], _PUBLISHED.get(row, {}).get(name)) for name in names]
        for name, pair in zip(names, pairs, strict=True):
            findings.record(f"{row}_{name}", *pair)
        cells.append((row, *(value for pair in pairs for value in pair)))
    findings.table(["", *(title for name in names for title in (_TITLES[name], "paper"))], cells, caption)


def _ours_and_papers(rows: Mapping[str, ScoreRow]) -> dict[str, Array]:
    papers = [_PUBLISHED.get(row, {}).get("f1", np.nan) for row in rows]
    return {"snbroker": np.array([scores["f1"] for scores in rows.values()]), "paper": np.array(papers)}


def baseline(garg: Garg, findings: Findings) -> None:
    (train, validation), test = garg.trial.validation_split(garg.split[0]), garg.split[1]
    findings.say(
        f"{len(train):,} objects train, {len(validation):,} validate and {len(test):,} test. The features "
        "are standardised and the classes weighted equally. Each row of the grid boosts until the "
        "validation log-loss stops falling; the row with the best validation PR-AUC is fitted again on "
        "both sets."
    )
    grid: list[list[Cell]] = [
        [number + 1, *map(str, row.values()), len(garg.grid[number][0].trees.outputs), garg.grid[number][1]]
        for number, row in enumerate(garg.recipe.trees.grid)
    ]
    header = ["Row", *garg.recipe.trees.grid[0], "Rounds", "Validation PR-AUC"]
    findings.table(header, grid, f"The grid; row {garg.winner + 1} is chosen")
    sample = garg.labelled.labels[test] == 0, garg.test_answers[:, 0]
    scores = metrics.bootstrap_all(metrics.binary_scores, *sample)
    for name, estimate in scores.items():
        findings.record(name, estimate, _BASELINE[name])
    rows = [(_TITLES[name], estimate, _BASELINE[name]) for name, estimate in scores.items()]
    findings.table(
        ["Score", "snbroker (95% interval)", "Paper"], rows, "Ia against the rest, on the test objects"
    )
    chart = charts.precision_recall({"compact16": metrics.ranking(*sample)})
    findings.figure(chart, "Precision against recall on the test objects (the paper's Figure 5).")


def feature_sets(garg: Garg, findings: Findings) -> None:
    full = Trial.of(replace(garg.recipe, features="compact31"), garg.labelled)
    importance = ablation.permutation_importance(full, garg.split[0])
    weakest = min(importance, key=importance.__getitem__)
    findings.say(
        "The paper does not say which of its 31 features it dropped to make 30. Here it is the least useful "
        f"by permutation on the validation objects: {weakest}."
    )
    variants = {"31_features": full, "30_features": full.without([weakest]), "16_features": garg.trial}
    _compare(findings, garg.run(findings, variants), ("f1", "pr_auc", "roc_auc"), "The paper's Table 3")


def stability(garg: Garg, findings: Findings) -> None:
    labels, rows = garg.labelled.labels, {}
    protocols = {
        "5_fold": folds(labels, 5, garg.recipe.seed),
        "random_splits": [hold_out(labels, 0.2, seed) for seed in range(5)],
    }
    for name, splits in findings.steps(protocols):
        runs = [garg.scores(test, garg.trial(train, test)) for train, test in splits]
        rows[name] = {score: float(np.mean([run[score] for run in runs])) for score in runs[0]}
        rows[name]["f1_sd"] = float(np.std([run["f1"] for run in runs], ddof=1))
    findings.say("Each run repeats the whole protocol, grid included, on its own training objects.")
    _compare(findings, rows, ("f1", "f1_sd", "pr_auc", "roc_auc"), "Means of five runs (the paper's Table 5)")


def curves(garg: Garg, findings: Findings) -> None:
    train, validation = garg.trial.validation_split(garg.split[0])
    by_size = learning_curve(garg.settled, train, validation)
    by_round = loss_by_round(garg.grid[garg.winner][0], garg.trial, train, validation)
    for side in ("training", "validation"):
        findings.record(f"{side}_f1", by_size[side][1][-1])
        findings.record(f"{side}_log_loss", by_round[side][1][-1])
    findings.figure(
        charts.lines(by_size, "Training objects", "F1"), "The learning curve (the paper's Figure 2)."
    )
    findings.figure(
        charts.lines(by_round, "Boosting round", "Log-loss"), "Convergence (the paper's Figure 3)."
    )


def shap(garg: Garg, findings: Findings) -> None:
    features = garg.model.scale(garg.trial.features[garg.split[1]])
    shifts = contributions(garg.model.trees, features, 0)
    sizes = np.abs(shifts).mean(axis=0)
    order = np.argsort(-sizes)
    for column in order:
        findings.record(f"{garg.trial.names[column]}_share", sizes[column] / sizes.sum())
    names = [garg.trial.names[column] for column in order]
    chart = charts.beeswarm(names, features[:, order], shifts[:, order], "SHAP value (log-odds of Ia)")
    findings.figure(chart, "Exact TreeSHAP; each dot is a test object (the paper's Figure 4).")


def ablations(garg: Garg, findings: Findings) -> None:
    def tested(prefix: str, variants: Mapping[str, Trial], caption: str) -> dict[str, ScoreRow]:
        rows = garg.run(findings, {prefix + name: variant for name, variant in variants.items()})
        _compare(findings, rows, ("f1", "pr_auc"), caption)
        return rows

    trial, intact = garg.trial, garg.scores(garg.split[1], garg.test_answers)["f1"]
    findings.say(
        "Each variant repeats the whole protocol. A change in F1 of under about 0.005 is within what the "
        "random choice of rows for each tree gives. Six of the nine changes in the paper's Table 6 differ "
        "from its author's own result files."
    )
    for what, blocks, source in (("feature", None, "Table 6"), ("block", BLOCKS, "Figure 6")):
        rows = tested("without_", ablation.without_each(trial, blocks), f"Each {what} removed")
        rows = dict(sorted(rows.items(), key=lambda row: row[1]["f1"]))
        ours, papers = _ours_and_papers(rows).values()
        changes = {"snbroker": ours - intact, "paper": papers - _BASELINE["f1"]}
        chart = charts.bars([row.removeprefix("without_") for row in rows], changes, "Change in F1")
        findings.figure(chart, f"The cost of removing each {what} (the paper's {source}).")

    rows = tested("up_to_", ablation.growing(trial, BLOCKS), "Blocks added in turn")
    chart = charts.dots([f"+ {block}" for block in BLOCKS], _ours_and_papers(rows), "F1")
    findings.figure(chart, "F1 as blocks are added (the paper's Figure 7).")

    counts = (5, 8, 10)
    rows = tested(
        "top_", {str(n): trial.using(RANKING[:n]) for n in counts}, "The paper's best features (Table 7)"
    )
    series = _ours_and_papers(rows | {"16_features": {"f1": intact}})
    chart = charts.lines({name: ((*counts, 16), f1) for name, f1 in series.items()}, "Features", "F1")
    findings.figure(chart, "F1 against the number of features (the paper's Figure 8).")


def study(inputs: StudyInputs) -> Study:
    garg = Garg(inputs)
    return Study(
        "Garg (2026), repeated",
        _INTRODUCTION,
        {
            "baseline": partial(baseline, garg),
            "feature-sets": partial(feature_sets, garg),
            "stability": partial(stability, garg),
            "curves": partial(curves, garg),
            "shap": partial(shap, garg),
            "ablation": partial(ablations, garg),
            "robustness": lambda findings: robustness(
                garg.settled.recipe, garg.labelled, garg.split, inputs, findings
            ),
        },
    )
