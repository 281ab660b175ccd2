"""What `snbroker evaluate` writes: evaluation.json, report.html and the model's card."""

import logging
from collections.abc import Iterator
from pathlib import Path

import msgspec

from broker.errors import InputError
from broker.scoring.bundle import Model
from training import metrics
from training.data.datasets import Labelled
from training.evaluate.answers import AGES, Answers, answer
from training.evaluate.assessment import Assessment, Judge, importance, is_served
from training.report import charts, page, tables
from training.report.card import CARD, model_card, sections
from training.selection import was_trained_on

log = logging.getLogger(__name__)

EVALUATION_FORMAT = 1
_FEATURES_SHOWN = 20
_RELIABILITY_AGES = (5, 20)
_FEWEST_IN_BIN = 10  # objects, for a bin to be drawn


def evaluate(model: Model, labelled: Labelled, output: Path) -> Assessment:
    """`labelled` is as `load_for_model` gives it."""
    if labelled.classes != model.classes or was_trained_on(model, labelled).any():
        raise InputError("A model is judged on objects of its own classes that it was not trained on")
    protocol = f"Judged on {labelled.size:,} objects that the model was not trained on."
    return write_reports(model, labelled, answer(model, labelled.curves), output, protocol)


def write_reports(
    model: Model, labelled: Labelled, answers: dict[str, Answers], output: Path, protocol: str
) -> Assessment:
    """From answers for the labelled objects, by condition. `protocol` says where they come from."""
    output.mkdir(parents=True, exist_ok=True)
    judge = Judge(model, labelled)
    early, forecast = judge.before_peak(next(iter(answers.values())))
    assessment = Assessment(
        model=model.label,
        protocol=protocol,
        objects=dict(zip(model.classes, judge.counts.tolist(), strict=True)),
        focus=model.classes[judge.focus],
        conditions={condition: judge.skill(given) for condition, given in answers.items()},
        importance=importance(model, labelled),
        early=early,
        forecast=forecast,
    )
    tree = {"format_version": EVALUATION_FORMAT} | {
        key: _plain(value) for key, value in assessment._asdict().items()
    }
    (output / "evaluation.json").write_bytes(msgspec.json.format(msgspec.json.encode(tree)) + b"\n")
    report = page.document(f"Evaluation of {model.label}", _report(model, assessment, judge, answers))
    (output / "report.html").write_text(report, "utf-8")
    (output / CARD).write_text(model_card(model, assessment), "utf-8")
    log.info("Wrote evaluation.json, report.html and %s to %s.", CARD, output)
    return assessment


def _plain(value: object) -> object:
    """Named tuples as mappings, which JSON would otherwise get as bare lists."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def _report(
    model: Model, assessment: Assessment, judge: Judge, answers: dict[str, Answers]
) -> Iterator[page.Html]:
    for heading, blocks in sections(model, assessment).items():
        if heading:
            yield page.heading(heading)
        for block in blocks:
            if isinstance(block, tables.Table):
                yield page.table(*block)
            else:
                yield page.paragraph(block) if isinstance(block, str) else page.bullets(block)

    yield page.heading("Skill against age")
    for name in ("pr_auc", "macro_f1"):
        title = tables.score_titles(assessment.focus)[name]
        series = {
            condition: (AGES, [skill.by_age[age][name] for age in AGES])
            for condition, skill in assessment.conditions.items()
        }
        chart = charts.lines(series, "Days from the first detection", title)
        yield page.figure(chart, f"{title} as curves grow, with 95% intervals.")

    plainest, skill = next(iter(assessment.conditions.items()))
    by_class = {name: (AGES, list(scores.values())) for name, scores in skill.f1_by_age.items()}
    chart = charts.lines(by_class, "Days from the first detection", "F1 as the likeliest class")
    yield page.figure(chart, f"Each class as curves grow, {plainest}.")

    for condition, skill in assessment.conditions.items():
        yield page.heading(condition.capitalize())
        if condition != plainest:
            for make in (tables.by_class, tables.by_age, tables.by_class_and_age):
                yield page.table(*make(assessment, condition))
        if not is_served(answers[condition].whole).any():
            continue
        yield _precision_recall(judge, answers[condition])
        yield _reliability(judge, answers[condition])
        chart = charts.confusion_matrix(skill.confusion, model.classes)
        yield page.figure(chart, "Percent of each true class, whole curves.")

    yield page.heading("Importance")
    names, shifts = zip(*list(assessment.importance.items())[:_FEATURES_SHOWN], strict=True)
    chart = charts.bars(names, {"": shifts}, "Mean absolute SHAP value")
    yield page.figure(
        chart, "How far each feature moves the true class's score, on a sample of whole curves."
    )
    yield page.table(*tables.leading_features(model, assessment, _FEATURES_SHOWN))


def _precision_recall(judge: Judge, answers: Answers) -> page.Html:
    rows = is_served(answers.whole)
    ranked = {
        judge.classes[i]: metrics.ranking(judge.labels[rows] == i, answers.whole[rows, i])
        for i in judge.present
    }
    return page.figure(charts.precision_recall(ranked), "Each class against the rest, whole curves.")


def _reliability(judge: Judge, answers: Answers) -> page.Html:
    shown = {f"{age} days": answers.by_age[age] for age in _RELIABILITY_AGES} | {"whole curve": answers.whole}
    series = {}
    for name, probabilities in shown.items():
        rows = is_served(probabilities)
        sample = judge.labels[rows] == judge.focus, judge.focus_among_present(probabilities[rows])
        stated, observed, _ = metrics.reliability(*sample, judge.prior_weights[rows])
        drawn = metrics.reliability(*sample).totals >= _FEWEST_IN_BIN
        series[name] = stated[drawn], observed[drawn]
    focus = judge.classes[judge.focus]
    chart = charts.lines(series, f"Stated probability of {focus}", f"Share that is {focus}", diagonal=True)
    return page.figure(
        chart, f"Calibration, in bins of at least {_FEWEST_IN_BIN} objects. The diagonal is ideal."
    )
