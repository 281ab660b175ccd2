"""A recipe's answers for labelled objects, each from a model that was trained without it."""

import logging
from zlib import crc32

import numpy as np

from broker.core.arrays import Array
from broker.curves import model_view
from broker.errors import InputError
from broker.scoring.bundle import Model
from broker.scoring.forecast import brightest_detections
from training.data.datasets import Labelled
from training.data.splits import fold_numbers
from training.evaluate.answers import Answers, answer, combined
from training.fit.model import fit
from training.recipe import Recipe
from training.selection import judges

log = logging.getLogger(__name__)

VARIABLES_JUDGED = 0.3


def answer_by_folds(recipe: Recipe, labelled: Labelled, count: int) -> dict[str, Answers]:
    """As `answer` gives them for the `judges`, under the conditions that all folds have."""
    if count > len(judged := judges(recipe, labelled)):
        raise InputError(f"{len(judged)} objects cannot be split into {count} folds")
    folds = fold_numbers(labelled.labels[labelled.firsts], count, recipe.seed)[labelled.objects]
    parts, tested = [], []
    for fold in range(count):
        log.info("Training for fold %d of %d.", fold + 1, count)
        model = fit(recipe, labelled.take(np.flatnonzero(folds != fold)))
        test = judged[folds[judged] == fold]
        parts.append(answer(model, model_view(labelled.curves.take(test), model.selection)))
        tested.append(test)
    order = np.argsort(np.concatenate(tested))

    def in_order(rows: list[Array]) -> Array:
        return np.concatenate(rows)[order]

    conditions = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: combined([part[name] for part in parts], in_order) for name in conditions}


def split_in_time(recipe: Recipe, labelled: Labelled, mjd: float) -> tuple[Model, Labelled]:
    """A model of the objects that peak before this time, and the later ones to judge it.

    A variable has no peak, so a share of them is chosen by their ids.
    """
    firsts = labelled.take(labelled.firsts)
    by_id = np.array([crc32(name) % 1000 < 1000 * VARIABLES_JUDGED for name in firsts.object_ids])
    is_variable = np.isin(labelled.classes, recipe.variables)[firsts.labels]
    is_later = np.where(is_variable, by_id, brightest_detections(firsts.curves)["mjd"] >= mjd)[
        labelled.objects
    ]
    judged = judges(recipe, labelled)
    if not is_later[judged].any():
        raise InputError("No object peaks after the date of the split")
    model = fit(recipe, labelled.take(np.flatnonzero(~is_later)))
    later = labelled.take(judged[is_later[judged]])
    return model, later._replace(curves=model_view(later.curves, model.selection))
