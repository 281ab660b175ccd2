import re
from pathlib import Path

import numpy as np
import pytest

from broker import Pipeline
from broker.features.base import GROUPS, Feature
from broker.scoring import words
from broker.scoring.bundle import load_model, shipped_models
from broker.scoring.explain import explain
from tests.synthetic import curves_of, point, supernova

FEATURES = (
    Feature("fall", "days", "time to fall to half of the peak flux", "shape"),
    Feature("match_Ia", "log odds", "how much better the Ia templates fit than all others", "shape"),
    Feature("match_II", "log odds", "how much better the II templates fit than all others", "shape"),
    Feature("g-r", "contrast", "colour at the peak: (r - g) / (r + g)", "colour"),
    Feature("redshift", "", "redshift of the host; 0 is Galactic", "context"),
)
MEMBERS = {"shape": np.arange(3), "colour": np.array([3]), "context": np.array([4])}
VALUES = np.array([18.4, -0.1, -1940, 1 / 3, np.nan])


def verdict(leads, usual=(None, None)):
    contest = words._Contest(("Ia", "II"), (0.995, 0.004), VALUES, np.array(leads), usual)
    return words._verdict(contest, FEATURES, MEMBERS)


def test_groups_are_named_by_weight_with_what_is_usual():
    usual = np.full((2, 3, 5), np.nan)
    usual[0, :, 0], usual[1, :, 0] = (14, 17, 22), (40, 60, 90)
    assert verdict([1, 0, 0, 2, -1], tuple(usual)) == (
        "Ia (over 99%) rather than II (under 1%), for its colour and shape. "
        "Colour: the colour g - r at the peak is 0.75 mag. "
        "Shape: the time to fall to half of the peak flux is 18 days "
        "(usual for Ia 14 to 22, for II 40 to 90). "
        "Its context speaks for II: the redshift of the host is not known."
    )


def test_templates_are_compared_and_their_numbers_left_out():
    assert verdict([0, 1, 3, 0.1, 0]).endswith(
        "for its shape. Shape: it fits the Ia templates better than the II ones."
    )


def test_a_win_without_evidence_says_so():
    assert "nothing here stands out" in verdict([0, 0, 0, 0, 0])


@pytest.mark.parametrize(
    "name",
    [*shipped_models(), Path(__file__).with_name("golden") / "bundle-1"],
    ids=lambda name: Path(name).name,
)
def test_every_model_names_its_two_likeliest_classes_and_keeps_the_contributions(name):
    model, rng = load_model(name), np.random.default_rng(0)
    curves = curves_of([point(60000.0)] * 2, *(supernova(rng, n_bands=2, fall_days=days) for days in (8, 60)))
    records = Pipeline(model).score_curves(np.array([b"a", b"b", b"c"]), curves)
    fields, scores = words.explanations_of(model, records), records.scores
    assert fields["explanation"] == explain(model, scores.features, scores.probabilities.argmax(axis=1)) != []
    for text, chances in zip(fields["why"], scores.probabilities, strict=True):
        first, second = re.match(r"(\S+) \(.*?\) rather than (\S+) ", text).groups()
        assert [chances[model.classes.index(each)] for each in (second, first)] == sorted(chances)[-2:]
        assert not re.search(r"\b(nan|inf)\b|log odds|_", text)
    assert any(f"{group.capitalize()}: " in fields["why"][-1] for group in GROUPS)


def test_a_value_that_is_usual_for_the_other_class_is_not_offered_as_evidence():
    usual = np.full((2, 3, 5), np.nan)
    usual[0, :, 0], usual[1, :, 0] = (40, 60, 90), (14, 17, 22)
    assert "Shape: several measurements taken together, above all the time" in verdict(
        [1, 0, 0, 0, 0], tuple(usual)
    )
