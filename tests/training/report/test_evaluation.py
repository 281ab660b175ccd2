import json
import re
from html import escape

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import average_precision_score, confusion_matrix, f1_score

from broker.errors import InputError
from broker.scoring.bundle import Model, find_bundle, load_model
from tests.training.made_up import labelled_set
from training import metrics
from training.augment.views import at_age, detections_only, without_redshift
from training.fit.model import fit
from training.recipe import Augment, Recipe, TreeSettings
from training.report.card import CARD
from training.report.evaluation import evaluate

CLASSES = ("<b>$x_|y$", "Ia", "II")
RECIPE = Recipe(
    name="test", survey="des", augment=Augment(curves=600), templates=None, trees=TreeSettings(rounds=15)
)


@pytest.fixture(scope="module", autouse=True)
def few_resamples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "RESAMPLES", 30)
        yield


@pytest.fixture(scope="module")
def model():
    return fit(RECIPE, labelled_set(CLASSES))


@pytest.fixture(scope="module")
def unseen():
    """With some labels wrong, so that no score is perfect."""
    labelled = labelled_set(CLASSES, 30, seed=1)
    labelled.labels[::7] = 1
    return labelled


@pytest.fixture(scope="module")
def output(model, unseen, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    evaluate(model, unseen, folder)
    return folder


def test_the_figures_are_those_of_the_models_own_answers(model, unseen, output):
    saved = json.loads((output / "evaluation.json").read_text())
    assert (saved["model"], saved["focus"], sum(saved["objects"].values())) == (model.label, "Ia", 90)
    assert list(saved["conditions"]) == [
        "without redshift",
        "with redshift",
        "detections only, without redshift",
    ]
    skill, blind, is_ia = (
        saved["conditions"]["without redshift"],
        without_redshift(unseen.curves),
        unseen.labels == 1,
    )
    whole, early = (model.score(curves).probabilities for curves in (blind, at_age(blind, 5)))
    assert skill["scores"]["f1"]["value"] == pytest.approx(f1_score(is_ia, whole[:, 1] >= 0.5))
    assert skill["scores"]["f1"]["low"] < skill["scores"]["f1"]["value"] < skill["scores"]["f1"]["high"]
    assert skill["by_age"]["5"]["pr_auc"]["value"] == pytest.approx(
        average_precision_score(is_ia, early[:, 1])
    )
    assert skill["confusion"] == confusion_matrix(unseen.labels, whole.argmax(axis=1)).tolist()
    by_class = [scores["f1"]["value"] for scores in skill["by_class"].values()]
    assert by_class == pytest.approx(f1_score(unseen.labels, whole.argmax(axis=1), average=None))
    assert list(saved["importance"].values()) == sorted(saved["importance"].values(), reverse=True)


def test_the_report_needs_no_other_file_and_class_names_stay_text(output):
    report, card = ((output / name).read_text("utf-8") for name in ("report.html", CARD))
    assert re.findall(r'(?:src|href)="(\w+):', report) == ["data"] * 13
    assert "<b>" not in report
    assert "&lt;b&gt;$x_|y$" in report
    assert r"| \<b\>$x_\|y$ | 40 |" in card
    assert re.findall("^## (.*)", card, re.MULTILINE) == ["Data", "Protocol", "Figures", "Limits", "Terms"]
    assert "objects that the model was not trained on." in card
    plain = re.findall(r"^- ([^\\\n]*)$", card, re.MULTILINE)
    assert len(plain) > 6 and all(escape(item) in report for item in plain)


def test_no_figure_is_of_curves_that_the_service_would_skip(model, unseen, tmp_path):
    choosy = Model(replace(model.manifest, min_detections=2), model.trees, model.learnt, model.calibration)
    served = evaluate(choosy, unseen, tmp_path).conditions["without redshift"]
    assert served.served_by_age[0] == 0 and np.isnan(served.by_age[0]["f1"].value)
    assert served.served_by_age[5] == (detections_only(at_age(unseen.curves, 5)).lengths >= 2).sum() > 0


def test_a_sample_of_one_class_leaves_scores_undefined(model, unseen, tmp_path):
    evaluate(model, unseen.take(np.flatnonzero(unseen.labels == 2)[:3]), tmp_path)
    saved = json.loads((tmp_path / "evaluation.json").read_text())
    assert saved["focus"] == "II"
    assert saved["conditions"]["without redshift"]["scores"]["roc_auc"]["value"] is None


def test_training_objects_are_refused(model, tmp_path):
    with pytest.raises(InputError, match="not trained on"):
        evaluate(model, labelled_set(CLASSES), tmp_path)


@pytest.mark.parametrize("name", ["spcc-compact", "plasticc-forest"])
def test_the_papers_models_are_small_and_their_cards_current(name):
    folder = find_bundle(name)
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 5_000_000
    assert load_model(name).label in (folder / CARD).read_text("utf-8")
