"""Which objects a recipe trains on, and which may judge a model."""

import logging
from hashlib import blake2b
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
from scipy.spatial import KDTree

from broker.core.arrays import Array
from broker.core.photometry import Curves, concatenate_curves
from broker.core.settings import parse_settings
from broker.curves import model_view
from broker.errors import InputError, unknown
from broker.scoring.bundle import Model
from training.data.datasets import (
    PLASTICC_CLASSES,
    Labelled,
    load_plasticc,
    load_spcc,
    load_table,
    load_ztf,
    read_objects,
)
from training.data.formulas import made_up
from training.data.mixing import SAME_PLACE, directions, mix
from training.data.splits import paper_split
from training.recipe import Recipe, Source

log = logging.getLogger(__name__)

_DEMO_ONE_IN = {"Ia": 50, "II": 50, "TDE": 70, "M-dwarf": 100, "EB": 100, "AGN": 70, "RRL": 70, "Mira": 15}
_DEMO_USUALLY_ONE_IN = 35
_EARLIER_DAYS = 400  # than any point of the data at hand


def load_for_recipe(recipe: Recipe, path: Path, metadata: Path | None = None) -> Labelled:
    """All the objects of the recipe's classes, those that it leaves out included."""
    if missing := [
        source.path for source in (*recipe.sources, *recipe.unlabelled) if not (path / source.path).exists()
    ]:
        raise InputError(f"{path} lacks these sources of the recipe: {', '.join(missing)}")
    labelled = _load(recipe, path, metadata)
    if unlabelled := [_load_unlabelled(recipe, source, path) for source in recipe.unlabelled]:
        labelled = labelled._replace(unlabelled=concatenate_curves(unlabelled))
    if not recipe.classes:
        return labelled
    known = dict.fromkeys([*labelled.classes, *labelled.facts["type"].drop_nulls().unique().sort()])
    for name in chain(*recipe.groups().values()):
        if name not in known:
            raise unknown("label", name, known)
    chosen = labelled.regroup(recipe.groups())
    if chosen.size < labelled.size:
        log.info("Left out %d objects of other classes.", labelled.size - chosen.size)
    return chosen


def _load(recipe: Recipe, path: Path, metadata: Path | None) -> Labelled:
    """A mix of the recipe's sources, if the path has them. Any other table can judge its model."""
    if recipe.sources and path.is_dir() and all((path / source.path).exists() for source in recipe.sources):
        return mix([_load_source(recipe, source, path) for source in recipe.sources], recipe.find_survey())
    if recipe.data == "table":
        return load_table(path, recipe.find_survey(), metadata, recipe.label_column, real_sky=recipe.real_sky)
    return {"spcc": load_spcc, "plasticc": load_plasticc, "ztf": load_ztf}[recipe.data](path, metadata)


def _load_source(recipe: Recipe, source: Source, folder: Path) -> Labelled:
    metadata = folder / source.metadata if source.metadata else None
    survey = recipe.find_survey(source)
    if source.formula:
        return made_up(source.formula, str(source.label), survey)
    labelled = load_table(
        folder / source.path,
        survey,
        metadata,
        recipe.label_column,
        source.label,
        zero_point=source.zero_point,
        real_sky=recipe.real_sky,
    )
    if source.simulated:
        labelled.curves.context["ra"] = labelled.curves.context["dec"] = np.nan
    return labelled


def _load_unlabelled(recipe: Recipe, source: Source, folder: Path) -> Curves:
    options = {"zero_point": source.zero_point, "real_sky": recipe.real_sky}
    read = read_objects(folder / source.path, recipe.find_survey(), None, **options)
    return model_view(read.curves.take(np.flatnonzero(~kept_for_tests(read.object_ids, source.leave_out))))


def training_part(recipe: Recipe, labelled: Labelled) -> Labelled:
    left_out = np.isin(labelled.object_ids.astype(str), list(map(str, recipe.leave_out_ids)))
    if recipe.sources and "mixed_source" in labelled.facts.columns:
        shares = np.array([source.leave_out for source in recipe.sources])[labelled.sources]
        left_out |= kept_for_tests(labelled.object_ids, shares)
    if recipe.leave_out == "paper-test":
        left_out[paper_split(labelled.labels)[2]] = True
    elif recipe.leave_out == "demo":
        left_out |= in_demo(labelled)
    return labelled.take(np.flatnonzero(~np.isin(labelled.objects, labelled.objects[left_out])))


def kept_for_tests(object_ids: Array, shares: Array | float) -> Array:
    """Each object is chosen by its id alone, so that it stays on its side as a data set grows."""
    ranks, halves = np.divmod([_hash(object_id) % 1000 for object_id in object_ids], 2)
    return np.asarray(500 * halves + ranks >= 1000 * (1 - shares))


def judges(recipe: Recipe, labelled: Labelled) -> Array:
    """The rows that can judge a model: one for each object that has the survey's own alerts."""
    imitated = [
        number for number, source in enumerate(recipe.sources) if source.form in ("difference", "total")
    ]
    real = np.flatnonzero(
        ~np.isin(labelled.sources, imitated) | ("mixed_source" not in labelled.facts.columns)
    )
    return np.sort(real[np.unique(labelled.objects[real], return_index=True)[1]])


def in_demo(labelled: Labelled) -> Array:
    """The objects of the demo: about 2% of PLAsTiCC's training set, each chosen by its id and class alone."""
    types = labelled.facts["type"].to_list()
    one_in = np.array([_DEMO_ONE_IN.get(name, _DEMO_USUALLY_ONE_IN) for name in types], np.uint64)
    hashes = np.array([_hash(b"demo " + object_id) for object_id in labelled.object_ids], np.uint64)
    return np.asarray((hashes % one_in == 0) & [name in PLASTICC_CLASSES.values() for name in types])


def _hash(text: bytes) -> int:
    return int.from_bytes(blake2b(text, digest_size=8).digest())


def fingerprints(labelled: Labelled, real_sky: bool) -> dict[str, Array]:
    """What a bundle keeps of its training objects: their ids, and where those of the real sky are."""
    ids = {"ids": np.unique(np.array(list(map(_hash, labelled.object_ids)), np.uint64))}
    places = directions(labelled.curves.context[labelled.firsts])[1].astype(np.float32)
    return ids | {"places": places} if real_sky else ids


def was_trained_on(model: Model, labelled: Labelled) -> Array:
    """For each row, whether the model learnt from an object of the same id or at the same place."""
    known = _has_trained_id(model, labelled)
    if len(places := model.trained_on.get("places", ())):
        rows, vectors = directions(labelled.curves.context)
        known[rows] |= KDTree(places).query(vectors)[0] < SAME_PLACE
    return np.isin(labelled.objects, labelled.objects[known])


def _has_trained_id(model: Model, labelled: Labelled) -> Array:
    ids = labelled.object_ids.tolist()
    if "on" not in model.trained_on:
        return np.isin(np.array(list(map(_hash, ids)), np.uint64), model.trained_on.get("ids", ()))
    # The first release hashed an id with its first day, so each day on which the curve could begin is tried.
    known = set(model.trained_on["on"].tolist())
    days = labelled.curves.points["mjd"].astype(int)
    starts, earliest = labelled.curves.offsets, int(days.min() if ids else 0) - _EARLIER_DAYS

    def is_known(name: bytes, first: int, last: int) -> bool:
        tried = chain(range(first, earliest, -1), range(first, last + 1))
        return any(_hash(b"%s %d" % (name, day)) in known for day in tried)

    return np.array(list(map(is_known, ids, days[starts[:-1]], days[starts[1:] - 1])), bool)


def recipe_of(model: Model) -> Recipe:
    """The recipe that a model was trained by, or the plainest for its survey."""
    plain = {"name": "model", "survey": msgspec.to_builtins(model.survey)}
    return parse_settings(model.manifest.recipe or plain, Recipe)


def load_for_model(model: Model, path: Path, metadata: Path | None = None) -> Labelled:
    """The objects of the model's classes that it was not trained on, as it would see them."""
    recipe = recipe_of(model)
    labelled = _load(recipe, path, metadata).regroup(recipe.groups() or model.classes)
    judged = judges(recipe, labelled)
    unseen = judged[~was_trained_on(model, labelled)[judged]]
    if len(unseen) == 0:
        raise InputError(
            f"{path} has no object of the classes of {model.manifest.name} that it was not trained on. "
            "With --folds 5 its recipe is cross-validated on them instead."
        )
    if len(unseen) < len(judged):
        log.info(
            "Left out %d objects that the model was trained on; %d remain.",
            len(judged) - len(unseen),
            len(unseen),
        )
    labelled = labelled.take(unseen)
    return labelled._replace(curves=model_view(labelled.curves, model.selection))
