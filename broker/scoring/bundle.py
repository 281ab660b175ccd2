"""A model bundle: a folder with `manifest.json` and `arrays.npz`. Nothing in it is a pickle."""

import io
import zlib
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np

from broker.core.arrays import Array
from broker.core.batch import Scores
from broker.core.drafts import replacing
from broker.core.photometry import KINDS, Curves
from broker.core.resources import MODELS
from broker.curves.selection import Selection, mask_of
from broker.errors import InputError, unknown
from broker.features import find_feature_set
from broker.features.base import Learnt
from broker.scoring.calibration import AGE_KNOTS, Calibration, ages_of, doubt_artefacts, logits_of
from broker.scoring.forecast import Forecast, no_forecast, peaks_so_far
from broker.scoring.novelty import Novelty
from broker.scoring.trees.ensemble import Trees
from broker.surveys import Survey

BUNDLE_FORMAT = 1
MANIFEST, ARRAYS = "manifest.json", "arrays.npz"
USUAL_QUANTILES = (0.16, 0.5, 0.84)


class Reference(msgspec.Struct, frozen=True):
    """The model's answers for held-out curves of all ages, which a stream can be compared with."""

    class_shares: tuple[float, ...]  # of the likeliest class
    mean_confidence: float  # the mean of the highest probability
    mean_novelty: float


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = BUNDLE_FORMAT
    name: str
    description: str = ""
    survey: Survey
    bands: tuple[str, ...]  # those of the survey that it was trained on
    kinds: tuple[str, ...]
    min_detections: int = 1
    feature_set: str
    feature_version: int
    features: tuple[str, ...]  # the trees' columns: any of the set's, in any order
    classes: tuple[str, ...]
    prior: tuple[float, ...]  # the shares of the classes that the probabilities assume
    supernovae_only: bool
    objects: tuple[int, ...] = ()  # how many of each class it was trained on
    reference: Reference | None = None
    recipe: dict[str, Any] = {}
    # The label is a hash of the encoding, so a field that older bundles lack must be left out of it: UNSET.
    real_sky: bool | msgspec.UnsetType = (
        msgspec.UNSET
    )  # trained on real data, whose fluxes have no usual unit


class Model:
    """Scores curves. Safe to call from several threads."""

    def __init__(
        self,
        manifest: Manifest,
        trees: Trees,
        learnt: Learnt,
        calibration: Calibration | None = None,
        novelty: Novelty | None = None,
        trained_on: Mapping[str, Array] | None = None,
        forecast: Forecast | None = None,
        usual: Array | None = None,
    ) -> None:
        """`trained_on` has the ids and places of the training objects, so that none judges the model.

        `usual` is [age knot, class, USUAL_QUANTILES, feature], NaN where a feature is mostly missing.
        """
        feature_set = find_feature_set(manifest.feature_set)
        if feature_set.version != manifest.feature_version:
            raise InputError(
                f"Model {manifest.name!r} needs version {manifest.feature_version} of the {feature_set.name} "
                f"features, and this snbroker has version {feature_set.version}."
            )
        if (trees.n_features, trees.n_classes) != (len(manifest.features), len(manifest.classes)):
            raise InputError(f"The trees of model {manifest.name!r} do not fit its features and classes")
        if not (
            len(manifest.prior) == trees.n_classes
            and (calibration is None or calibration.fits(trees.n_classes))
            and (novelty is None or novelty.fits(trees.n_classes, trees.n_features))
            and (forecast is None or forecast.fits(trees.n_classes, trees.n_features))
            and (
                usual is None
                or usual.shape == (len(AGE_KNOTS), trees.n_classes, len(USUAL_QUANTILES), trees.n_features)
            )
        ):
            raise InputError(f"Model {manifest.name!r} is damaged. Copy or train it again.")
        self.manifest, self.trees, self.learnt = manifest, trees, learnt
        self.calibration, self.novelty, self.forecast, self.usual = calibration, novelty, forecast, usual
        self.trained_on = trained_on or {}
        self.classes, self.survey = manifest.classes, manifest.survey
        self.selection = Selection(
            mask_of(_positions("band", manifest.bands, self.survey.bands)),
            mask_of(_positions("kind of point", manifest.kinds, KINDS)),
            manifest.min_detections,
        )
        self.extractor = feature_set.bind(self.survey, learnt)
        names = tuple(feature.name for feature in self.extractor.features)
        self._columns = np.array(_positions("feature", manifest.features, names))
        self.peak_columns = _positions("feature", feature_set.peak_columns, names)
        self._prior = np.array(manifest.prior)
        self._all_columns = manifest.features == names
        self.features = tuple(self.extractor.features[column] for column in self._columns)

    def arrays(self) -> dict[str, Array]:
        return (
            _prefixed("trees/", self.trees.to_arrays())
            | _prefixed("learnt/", self.learnt)
            | _prefixed("calibration/", self.calibration._asdict() if self.calibration else {})
            | _prefixed("ordinary/", self.novelty._asdict() if self.novelty else {})
            | _prefixed("trained_", self.trained_on)
            | _prefixed("forecast/", self.forecast.to_arrays() if self.forecast else {})
            | ({} if self.usual is None else {"usual": self.usual})
        )

    def usual_values(self, class_index: int, age_days: float) -> Array | None:
        """[USUAL_QUANTILES, feature] of the class's curves of about this age, if the bundle has them."""
        knot = np.abs(np.log1p(AGE_KNOTS) - np.log1p(np.nan_to_num(age_days))).argmin()
        return None if self.usual is None else self.usual[knot, class_index]

    def with_prior(self, shares: Mapping[str, float]) -> "Model":
        """The model for another mix of classes. Those not named share the rest as they do now."""
        old, named = np.array(self.manifest.prior), _positions("class", tuple(shares), self.classes)
        given, others = np.array(list(shares.values()), float), np.delete(old, named).sum()
        if not (np.isfinite(given) & (given > 0)).all() or (len(named) < len(old) and given.sum() >= 1):
            raise InputError(
                "The shares of a prior must be above 0, and add up to less than 1 unless every class has one"
            )
        new = old * (1 - given.sum()) / max(others, 1e-300)
        new[named] = given
        new /= new.sum()
        scale, bias = self.calibration or (np.ones(len(AGE_KNOTS)), np.zeros((len(AGE_KNOTS), len(old))))
        calibration = Calibration(scale.astype(np.float32), (bias + np.log(new / old)).astype(np.float32))
        # The reference describes the answers under the old prior.
        manifest = msgspec.structs.replace(self.manifest, prior=tuple(new.tolist()), reference=None)
        rest = self.novelty, self.trained_on, self.forecast, self.usual
        return Model(manifest, self.trees, self.learnt, calibration, *rest)

    @cached_property
    def label(self) -> str:
        """Name and content hash, as records show it."""
        digest = sha256(msgspec.json.encode(self.manifest))
        for _, array in sorted(self.arrays().items()):
            digest.update(array.tobytes())
        return f"{self.manifest.name}@{digest.hexdigest()[:12]}"

    def score(self, curves: Curves) -> Scores:
        """`curves` are as `model_view` gives them for this model's selection."""
        measured = self.extractor.compute(curves)
        features = measured if self._all_columns else measured.take(self._columns, axis=1)
        margins, ages = self.trees.margins(features), ages_of(curves)
        if self.calibration:
            probabilities = self.calibration.apply(logits_of(margins, self.trees.link), ages)
        else:
            probabilities = self.trees.apply_link(margins)
        if self.manifest.real_sky:
            doubt_artefacts(curves.context, self._prior, probabilities)
        if self.novelty:
            novelty = self.novelty.score(features, probabilities, ages)
        else:
            novelty = np.full(curves.size, np.nan, np.float32)
        if self.forecast:
            peak = self.forecast.predict(
                peaks_so_far(curves, measured, self.peak_columns), features, probabilities, ages
            )
        else:
            peak = no_forecast(curves.size)
        return Scores(probabilities, novelty, features, peak)


def _positions(what: str, names: tuple[str, ...], known: tuple[str, ...]) -> list[int]:
    for name in names:
        if name not in known:
            raise unknown(what, name, known)
    return [known.index(name) for name in names]


def _prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


def _under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def shipped_models() -> list[str]:
    return sorted(path.parent.name for path in MODELS.glob(f"*/{MANIFEST}"))


def find_bundle(model: str | Path) -> Path:
    """The folder of a shipped model's name, or else of a path."""
    if isinstance(model, str) and model in shipped_models():
        return MODELS / model
    if (Path(model) / MANIFEST).is_file():
        return Path(model)
    raise InputError(f"{unknown('model', str(model), shipped_models())} Or give a folder with a {MANIFEST}.")


def read_manifest(folder: Path) -> Manifest:
    try:
        tree = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=dict)
        if tree.get("format_version") != BUNDLE_FORMAT:
            raise InputError(
                f"{folder} has bundle format version {tree.get('format_version')}, and this snbroker reads "
                f"version {BUNDLE_FORMAT}. Use the release that wrote it, or a later one."
            )
        return msgspec.convert(tree, Manifest)
    except msgspec.DecodeError as error:
        raise InputError(f"{folder / MANIFEST}: {error}") from None


def load_model(model: str | Path, prior: Mapping[str, float] | None = None) -> Model:
    """A shipped model's name or a bundle's folder. `prior` is as for `Model.with_prior`."""
    folder = find_bundle(model)
    manifest = read_manifest(folder)
    try:
        arrays = dict(np.load(io.BytesIO((folder / ARRAYS).read_bytes())))
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"{folder / ARRAYS} cannot be read: {error}") from None
    calibration, novelty = _under("calibration/", arrays), _under("ordinary/", arrays)
    if any(
        part and part.keys() != set(kind._fields)
        for part, kind in ((calibration, Calibration), (novelty, Novelty))
    ):
        raise InputError(f"{folder / ARRAYS} is incomplete. Copy or train the model again.")
    loaded = Model(
        manifest,
        Trees.from_arrays(_under("trees/", arrays)),
        _under("learnt/", arrays),
        Calibration(**calibration) if calibration else None,
        Novelty(**novelty) if novelty else None,
        _under("trained_", arrays),
        Forecast.from_arrays(forecast) if (forecast := _under("forecast/", arrays)) else None,
        arrays.get("usual"),
    )
    _check_order(loaded, _under("order/", arrays), folder)
    return loaded.with_prior(prior) if prior else loaded


def _check_order(model: Model, stored: Mapping[str, Array], folder: Path) -> None:
    """The trees know features and classes only by position. A bundle of the first release did not store
    their order, but its recipe and its templates show it."""
    recipe, in_set = model.manifest.recipe, [feature.name for feature in model.extractor.features]
    trained: dict[str, Any] = {
        "features": stored.get("features", recipe.get("columns") or in_set),
        "classes": stored.get("classes", model.learnt.get("classes", recipe.get("classes") or ())),
    }
    for key, names in trained.items():
        listed, order = getattr(model.manifest, key), list(map(str, names))
        # A class may be renamed, but no name may move.
        moved = [name for name, was in zip(listed, order, strict=False) if name != was and name in order]
        if moved or (key == "features" and list(listed) != order):
            raise InputError(
                f"{folder / MANIFEST}: its `{key}` are not those of the training, in that order. "
                "Copy or train it again."
            )


def save_model(model: Model, folder: Path) -> None:
    """A model that is there already stays whole until both new files are written."""
    order = {f"order/{key}": np.array(getattr(model.manifest, key)) for key in ("features", "classes")}
    with replacing(folder / MANIFEST) as manifest, replacing(folder / ARRAYS) as arrays:
        np.savez_compressed(arrays, allow_pickle=False, **model.arrays(), **order)
        manifest.write_bytes(msgspec.json.format(msgspec.json.encode(model.manifest)) + b"\n")
