"""Labelled light curves: SPCC, PLAsTiCC, the ZTF Bright Transient Survey, or a user's own table."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from broker.alerts import Cuts, Decoder
from broker.core.arrays import Array
from broker.core.photometry import Curves
from broker.curves import model_view
from broker.errors import InputError, unknown
from broker.files import LightCurves, read_light_curves
from broker.files.metadata import metadata_sheets
from broker.offline import merge_packets, sort_inputs
from broker.surveys import DES, LSST, ZTF, Survey

log = logging.getLogger(__name__)

SPCC_CLASSES = ("Ia", "Ibc", "II")
PLASTICC_CLASSES = {
    **{90: "Ia", 67: "Ia-91bg", 52: "Iax", 42: "II", 62: "Ibc", 95: "SLSN", 15: "TDE", 64: "KN"},
    **{88: "AGN", 92: "RRL", 53: "Mira", 16: "EB", 65: "M-dwarf", 6: "microlens"},
}
ZTF_CLASSES = ("Ia", "II", "Ibc", "IIn", "SLSN")
MAX_CLASSES = 100

Groups = Sequence[str] | Mapping[str, Sequence[str]]


class Labelled(NamedTuple):
    """Objects with at least one point, in order of id. `labels` index `classes`.

    `facts` has the files' own columns, with `type`, the finest name of each object's kind, and
    `best_redshift`, the true or spectroscopic one if there is any. Neither may reach a feature.

    In a mix of data sets one object can have several rows. They share a number in `facts["mixed_object"]`.
    """

    object_ids: Array
    curves: Curves
    labels: Array
    classes: tuple[str, ...]
    survey: Survey
    facts: pl.DataFrame
    unlabelled: Curves | None = None  # real curves of other objects

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def counts(self) -> Array:
        """The number of objects of each class."""
        return np.bincount(self.labels[self.firsts], minlength=len(self.classes))

    @property
    def objects(self) -> Array:
        """For each row the index of its object, in order of their first rows."""
        if "mixed_object" not in self.facts.columns:
            return np.arange(self.size)
        _, firsts, inverse = np.unique(self.facts["mixed_object"], return_index=True, return_inverse=True)
        return np.asarray(np.argsort(np.argsort(firsts))[inverse])

    @property
    def firsts(self) -> Array:
        """The first row of each object."""
        return np.unique(self.objects, return_index=True)[1]

    @property
    def sources(self) -> Array:
        """For each row, its position among the recipe's sources."""
        mixed = "mixed_source" in self.facts.columns
        return self.facts["mixed_source"].to_numpy() if mixed else np.zeros(self.size, int)

    @property
    def bands(self) -> Array:
        """The indices of the survey's bands that have points."""
        return np.flatnonzero(np.bincount(self.curves.points["band"]))

    @property
    def redshifts(self) -> Array:
        return self.facts["best_redshift"].to_numpy()

    def take(self, indices: Array) -> "Labelled":
        return self._replace(
            object_ids=self.object_ids[indices],
            curves=self.curves.take(indices),
            labels=self.labels[indices],
            facts=self.facts[indices],
        )

    def regroup(self, groups: Groups) -> "Labelled":
        """New classes, each made of present classes or else types. Objects in none are left out."""
        members = groups if isinstance(groups, Mapping) else {name: [name] for name in groups}
        labels = np.full(self.size, -1)
        types = self.facts["type"].to_numpy()
        for label, names in enumerate(members.values()):
            for name in names:
                belongs = self.labels == self.classes.index(name) if name in self.classes else types == name
                if (belongs & (labels >= 0) & (labels != label)).any():
                    raise InputError(f"Objects labelled {name!r} are in more than one of the classes")
                labels[belongs] = label
        return self._replace(labels=labels, classes=tuple(members)).take(np.flatnonzero(labels >= 0))


def load_spcc(path: Path, metadata: Path | None = None) -> Labelled:
    """From the SNANA files, or a folder that has them in spcc/."""
    return load_table(_inside(path, "spcc"), DES, metadata)


def load_plasticc(path: Path, metadata: Path | None = None, *, test: bool = False) -> Labelled:
    """From a file of light curves with its metadata beside it, or from a folder's training or test set."""
    path = _inside(path, "plasticc")
    if not path.is_dir():
        part = "test" if "test" in path.name else "train"
        return load_table(path, LSST, metadata or _plasticc_metadata(path.parent, part))
    part = "test" if test else "train"
    tables = [file for file in sorted(path.glob(f"*{part}*.csv*")) if "metadata" not in file.name]
    if test and not tables:
        raise InputError(f"{path} has no PLAsTiCC test set, such as plasticc_test_lightcurves_01.csv.gz")
    return load_table(tables or path, LSST, metadata or _plasticc_metadata(path, part))


def load_ztf(path: Path, metadata: Path | None = None) -> Labelled:
    """From a folder with photometry and labels."""
    return load_table(_inside(path, "ztf_bts"), ZTF, metadata).regroup(ZTF_CLASSES)


def _inside(path: Path, name: str) -> Path:
    return path / name if (path / name).is_dir() else path


def _plasticc_metadata(folder: Path, part: str) -> Path | None:
    """Zenodo's before Kaggle's, which has no true redshifts."""
    return max(
        folder.glob(f"*{part}*metadata*"), key=lambda file: file.name.startswith("plasticc"), default=None
    )


def load_table(
    paths: Path | Sequence[Path],
    survey: Survey,
    metadata: Path | None = None,
    label_column: str = "class",
    label: str | None = None,
    **options: Any,
) -> Labelled:
    """Any files of light curves or alerts. Without the label column, SPCC's or PLAsTiCC's own labels serve.

    With `label`, every object has that one. The options are those of `read_light_curves`.
    """
    read = read_objects(paths, survey, metadata, **options)
    given = read.facts.with_columns(pl.lit(label).alias(label_column)) if label else read.facts
    names, types, usual = _read_labels(given, label_column)
    present = names.drop_nulls().value_counts().sort("count", names.name, descending=[True, False])[:, 0]
    if len(present) > MAX_CLASSES:
        raise InputError(f"Column {label_column!r} has {len(present)} labels; the limit is {MAX_CLASSES}")
    classes = (*usual, *(name for name in present if name not in usual))
    labels = names.replace_strict(classes, range(len(classes)), default=-1, return_dtype=pl.Int64).to_numpy()
    facts = read.facts.with_columns(type=types, best_redshift=_best_redshifts(read))
    labelled = Labelled(read.object_ids, model_view(read.curves), labels, classes, survey, facts)
    usable = np.flatnonzero((labels >= 0) & (labelled.curves.lengths > 0))
    if len(usable) == 0:
        raise InputError("No object has both a label and a valid point")
    if len(usable) < read.size:
        log.warning(
            "Left out %d of %d objects, which have no label or no point.", read.size - len(usable), read.size
        )
    return labelled.take(usable)


def read_objects(
    paths: Path | Sequence[Path], survey: Survey, metadata: Path | None, **options: Any
) -> LightCurves:
    """Alerts are merged as the service would merge them, and their facts are the metadata's columns."""
    inputs = sort_inputs([paths] if isinstance(paths, Path) else paths)
    if not inputs.format:
        return read_light_curves(paths, survey, metadata, **options)
    decoder = Decoder(inputs.format, survey, Cuts(), False, None, inputs.broker)
    read = merge_packets(decoder, inputs._replace(metadata=metadata))
    if metadata is None:
        return read
    sheets = [sheet.frame.with_columns(object_id=sheet.object_ids()) for sheet in metadata_sheets(metadata)]
    facts = pl.concat([read.facts.clear(), *sheets], how="diagonal_relaxed").unique("object_id", keep="last")
    return read._replace(facts=read.facts.join(facts, "object_id", "left", maintain_order="left"))


def _read_labels(facts: pl.DataFrame, column: str) -> tuple[pl.Series, pl.Series, tuple[str, ...]]:
    """Each object's class and type, and the classes in their usual order."""
    columns = {name.strip().lower(): name for name in facts.columns}
    if column.lower() in columns:
        names = (
            facts[columns[column.lower()]].cast(pl.String).str.strip_chars().replace("", None).alias("name")
        )
        return names, facts["type"].cast(pl.String) if "type" in facts.columns else names, ()
    if column == "class" and "SIM_COMMENT" in facts.columns:
        types = facts["SIM_COMMENT"].str.extract(r"SN Type = (\w+)")
        return types.str.replace("^II.*", "II").str.replace("^I[bc].*", "Ibc"), types, SPCC_CLASSES
    if column == "class" and (target := columns.get("true_target") or columns.get("target")):
        names = facts[target].cast(pl.Int64, strict=False).replace_strict(PLASTICC_CLASSES, default=None)
        return names, names, tuple(PLASTICC_CLASSES.values())
    error = unknown("label column", column, facts.columns)
    raise InputError(f"{error} Labels may be in the light curves' table or in a --metadata file.")


def _best_redshifts(read: LightCurves) -> pl.Series:
    """For augmentation, which needs to know how far away a training object really is."""
    best = read.curves.context["redshift"].astype(float)
    for column in ("hostgal_specz", "true_z", "SIM_REDSHIFT"):
        if column in read.facts.columns:
            known = read.facts[column].cast(pl.Float64, strict=False).to_numpy()
            best = np.where(known >= 0, known, best)
    return pl.Series(best)
