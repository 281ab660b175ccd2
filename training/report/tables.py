"""The tables that a model's report and its card both show."""

from typing import NamedTuple

from broker.scoring.bundle import Model
from training.evaluate.answers import AGES
from training.evaluate.assessment import Assessment
from training.evaluate.rising import EARLY_DAYS, PURITY
from training.report.page import Cell


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]
    caption: str


def method(assessment: Assessment) -> str:
    return (
        f"{assessment.protocol} Objects are scored however faint, and without the alert cuts, but a "
        "curve with fewer detections than the model needs is left out. No curve ends with an upper limit. "
        f"Brackets hold 95% bootstrap intervals. The scores for {assessment.focus} set it against all other "
        "classes. The calibration error weighs the objects so that their classes follow the model's prior, "
        "and shares the probability among the classes that were judged."
    )


def score_titles(focus: str) -> dict[str, str]:
    return {
        "f1": f"{focus} F1 at p ≥ 0.5",
        "pr_auc": f"{focus} PR-AUC",
        "roc_auc": f"{focus} ROC-AUC",
        "precision": f"{focus} purity at p ≥ 0.5",
        "recall": f"{focus} completeness at p ≥ 0.5",
        "calibration_error": f"{focus} calibration error",
        "accuracy": "Accuracy",
        "macro_f1": "Macro F1",
        "supernova_macro_f1": "Macro F1 among the supernovae",
        "supernovae_lost": "Supernovae called something else",
        "weighted_log_loss": "Weighted log-loss",
    }


def overall(assessment: Assessment) -> Table:
    rows: list[list[Cell]] = [
        [title, *(skill.scores[name] for skill in assessment.conditions.values())]
        for name, title in score_titles(assessment.focus).items()
        if all(name in skill.scores for skill in assessment.conditions.values())
    ]
    return Table(["Score", *(name.capitalize() for name in assessment.conditions)], rows, "Whole curves")


def by_age(assessment: Assessment, condition: str) -> Table:
    names = ("pr_auc", "f1", "calibration_error", "macro_f1")
    titles = score_titles(assessment.focus)
    rows: list[list[Cell]] = [
        [age, assessment.conditions[condition].served_by_age[age], *(scores[name] for name in names)]
        for age, scores in assessment.conditions[condition].by_age.items()
    ]
    caption = f"Curves cut some days after the first detection, {condition}"
    return Table(["Days", "Objects", *(titles[name] for name in names)], rows, caption)


def by_class(assessment: Assessment, condition: str) -> Table:
    rows: list[list[Cell]] = [
        [name, assessment.objects[name], *scores.values()]
        for name, scores in assessment.conditions[condition].by_class.items()
    ]
    caption = f"Whole curves, each given its likeliest class, {condition}"
    return Table(["Class", "Objects", "Purity", "Completeness", "F1 as likeliest", "PR-AUC"], rows, caption)


def by_class_and_age(assessment: Assessment, condition: str) -> Table:
    f1 = assessment.conditions[condition].f1_by_age
    rows: list[list[Cell]] = [[name, *scores.values()] for name, scores in f1.items()]
    caption = f"F1 of each class as the likeliest, some days after the first detection, {condition}"
    return Table(["Class", *(f"{age} days" for age in AGES)], rows, caption)


def by_class_and_condition(assessment: Assessment) -> Table:
    skills = assessment.conditions.values()
    rows: list[list[Cell]] = [
        [name, *(skill.by_class[name]["recall"].value for skill in skills)]
        for name in next(iter(skills)).by_class
    ]
    caption = "Share of each class that is called right, whole curves"
    return Table(["Class", *(name.capitalize() for name in assessment.conditions)], rows, caption)


def early(assessment: Assessment) -> Table:
    titles = {
        "roc_auc": f"ROC-AUC at the last alert {EARLY_DAYS:.0f} or more days before the brightest, "
        "of objects with two detections by then",
        "caught": f"flagged before the brightest detection, at {PURITY:.0%} purity",
    }
    rows: list[list[Cell]] = [
        [f"{assessment.focus} {titles[name]}", score] for name, score in assessment.early.items()
    ]
    caption = "Before the peak, without redshift, and among the supernovae where the recipe names them"
    return Table(["Score", "Value"], rows, caption)


def forecast(assessment: Assessment) -> Table:
    header = ["Night of detection", "Objects"]
    for unit in ("days", "mag"):
        header += [f"Median miss, {unit}", "Of a constant guess", "Within the error"]
    rows: list[list[Cell]] = [[night, *scores.values()] for night, scores in assessment.forecast.items()]
    return Table(header, rows, "The forecast against the brightest detection, for the same objects")


def classes(model: Model, assessment: Assessment) -> Table:
    trained = dict(zip(model.classes, model.manifest.objects, strict=False))
    rows: list[list[Cell]] = [
        [name, trained.get(name), prior, assessment.objects[name]]
        for name, prior in zip(model.classes, model.manifest.prior, strict=True)
    ]
    return Table(["Class", "Training objects", "Prior", "Objects judged"], rows, "Classes")


def leading_features(model: Model, assessment: Assessment, count: int) -> Table:
    features = {feature.name: feature for feature in model.features}
    rows: list[list[Cell]] = [
        [name, features[name].unit, features[name].meaning, shift]
        for name, shift in list(assessment.importance.items())[:count]
    ]
    return Table(["Feature", "Unit", "Meaning", "Mean absolute SHAP"], rows, "The features that count most")
