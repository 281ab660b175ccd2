"""The surveys' quality columns, put to the rule that also judges the points of packets."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from broker.core.arrays import Array
from broker.core.quality import (
    NO_REFERENCE_SOURCE,
    RUBIN_FLAGS,
    RUBIN_NUMBERS,
    ZTF_NUMBERS,
    Defect,
    table_defects,
)
from broker.files.photometry.raw_table import RawTable

# The field of the rule that each role fills.
_FIELDS = {name: name for name in (*ZTF_NUMBERS, *RUBIN_NUMBERS)}
_FIELDS |= {name: field for field, names in RUBIN_FLAGS.items() for name in names}
_FIELDS |= {"tag": "artefact", "diff_PixelFlags_nodataCenter": "bad_pixels"}


class Flags(NamedTuple):
    table: RawTable
    values: dict[str, Array]  # by role
    mjd: Array
    cuts: Array

    def defects(self) -> Array:
        fields: dict[str, Array] = {}
        for role, values in self.values.items():
            field = _FIELDS[role]
            fields[field] = fields[field] | values if field in fields else values
        defects = table_defects(fields, self.mjd, self.cuts) if fields else np.zeros(len(self.mjd), np.uint8)
        if "asteroid_id" in self.table.roles and self.cuts["asteroid"][0]:
            defects[self.table.integers("asteroid_id") != 0] = Defect.ASTEROID
        return defects

    def describe(self, row: int, defect: Defect) -> str:
        """The row's place, and the first cell that alone gives it this defect."""
        place, one = self.table.locate(row), slice(row, row + 1)
        if defect == Defect.ASTEROID and "asteroid_id" in self.table.roles:
            return f"{place}, with {self.table.quote('asteroid_id', row)}"
        for role, values in self.values.items():
            if table_defects({_FIELDS[role]: values[one]}, self.mjd[one], self.cuts)[0] == defect:
                return f"{place}, with {self.table.quote(role, row)}"
        return place


def read_flags(table: RawTable, mjd: Array, cuts: Array) -> Flags:
    roles = [role for role in _FIELDS if role in table.roles]
    if "flux" in table.roles and table.column("flux").alias == "psfdiffflux":
        roles = [role for role in roles if role != "psfFlux_flag"]  # which is of the other image
    return Flags(table, {role: _values(table, role) for role in roles}, mjd, cuts)


def _values(table: RawTable, role: str) -> Array:
    if role == "tag":
        return table.matches(role, "badquality")
    if _FIELDS[role] in RUBIN_FLAGS:
        return table.is_set(role)
    if role == "procstatus":
        words = table.words(role)
        worst = {word: _worst_status(word) for word in words.drop_nulls().unique()}
        return words.replace_strict(worst, default=None, return_dtype=pl.Float64).to_numpy()
    return table.numbers_if_any(role).to_numpy()


def _worst_status(codes: str) -> float:
    """A row can have several, as in `56,57`."""
    return max({float(code) for code in re.findall(r"\d+", codes)} - {NO_REFERENCE_SOURCE}, default=0.0)
