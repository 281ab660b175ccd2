"""The survey's band that each row names, or that it is another telescope's."""

import re
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from broker.core.arrays import Array
from broker.core.sources import NO_BAND
from broker.files.grouping.provisional import CAPITAL, OTHER_TELESCOPE, OWN_TELESCOPE
from broker.files.photometry.columns import plain
from broker.files.photometry.raw_table import RawTable
from broker.surveys import LSST, Survey, conventions_of

_OTHER, _IN_CAPITALS = 64, 32  # beside a band's index
_ALERCE_RUBIN_BANDS = dict(zip("612345", LSST.bands, strict=True))
_ANTARES_SURVEYS = {"1": "ztf", "2": "ztf", "4": "lsst"}
_SHORT_NAMES = ("ks", "w1", "w2", "m2", "bp", "rp", "rc", "ic")  # of 2MASS, WISE, Swift, Gaia and Cousins


class Bands(NamedTuple):
    indices: Array  # NO_BAND where missing or another telescope's
    is_other: Array
    marks: Array  # see `provisional`


def band_index(spelling: str, survey: Survey) -> int | None:
    """The band that `r`, `R`, `ztfr`, `ZTF_r` or `r_ZTF` names in this survey."""
    if spelling in survey.bands:
        return survey.bands.index(spelling)
    prefixes = ("", plain(survey.name), *conventions_of(survey).band_prefixes)
    matches = [
        index
        for index, band in enumerate(map(plain, survey.bands))
        if any(plain(spelling) in (prefix + band, band + prefix * (len(prefix) > 1)) for prefix in prefixes)
    ]
    return matches[0] if len(matches) == 1 else None


class BandReader:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._counts_from_zero = survey, False
        conventions = conventions_of(survey)
        self._own_names = (plain(survey.name), *conventions.other_names, *conventions.telescopes)
        self.first_other, self.has_own = "", False

    def read(self, table: RawTable) -> Bands:
        numbered = self._numbered_bands(table)
        telescopes = self._telescopes(table)
        is_elsewhere = telescopes == OTHER_TELESCOPE
        codes = table.meanings(
            "band", lambda word: self._code(numbered.get(word, word)), is_elsewhere, _OTHER
        )
        indices = codes.cast(pl.UInt8).fill_null(NO_BAND).to_numpy(writable=True)
        is_other, marks = indices == _OTHER, telescopes
        if (is_capital := (indices >= _IN_CAPITALS) & (indices < _OTHER)).any():
            indices[is_capital] -= _IN_CAPITALS
            if table.column("band").alias != "antpassband":  # which calls ZTF's r `R`
                marks[is_capital & (telescopes != OWN_TELESCOPE)] |= CAPITAL
        for role in ("system", "any_system", "unit"):
            if role in table.roles and is_elsewhere.any():
                is_other |= is_elsewhere & table.matches(role, ".*vega.*")
        if is_other.any():
            indices[is_other], row = NO_BAND, int(is_other.argmax())
            self.first_other = self.first_other or f"{table.locate(row)}: {table.quote('band', row)}"
        self.has_own = self.has_own or bool((indices != NO_BAND).any())
        return Bands(indices, is_other, marks)

    @property
    def not_a_band(self) -> str:
        return f"is not a band of {self._described}. Choose a model of the data's survey"

    @property
    def _described(self) -> str:
        return f"the survey {self._survey.name} ({', '.join(self._survey.bands)})"

    def _code(self, word: str) -> int | str:
        word = normalize("NFKC", word)
        if (found := band_index(word, self._survey)) is not None:
            is_capital = word in ("U", "G", "R", "I") and word not in self._survey.bands
            return found + _IN_CAPITALS * is_capital
        if re.fullmatch(r"[-\d.]+", word):
            return (
                f"is ambiguous as a band of {self._described}. Numbers are read as ZTF's fid 1-3 for a ZTF "
                "model and as PLAsTiCC's passband 0-5 for an LSST one. Write letters, or choose another model"
            )
        if (len(plain(word)) > 2 or plain(word) in _SHORT_NAMES) and not self._is_own(word):
            return _OTHER
        return f"{self.not_a_band}, or leave these rows out"

    def _is_own(self, word: str) -> bool:
        return any(name in plain(word) for name in self._own_names)

    def _telescopes(self, table: RawTable) -> Array:
        if "telescope" not in table.roles:
            return np.zeros(table.frame.height, np.uint8)
        named = _ANTARES_SURVEYS if table.column("telescope").alias == "antsurvey" else {}

        def mark(word: str) -> int:
            word = named.get(word, word)
            return OWN_TELESCOPE if self._is_own(word) else 0 if word.isdigit() else OTHER_TELESCOPE

        return table.meanings("telescope", mark).cast(pl.UInt8).fill_null(0).to_numpy(writable=True)

    def _numbered_bands(self, table: RawTable) -> dict[str, str]:
        """Under a name that is not the survey's own, only a 0 shows that the numbers do not count from 1."""
        if table.is_alerce_rubin:
            return {number: f"lsst{band}" for number, band in _ALERCE_RUBIN_BANDS.items()}
        alias = table.column("band").alias
        conventions = conventions_of(self._survey)
        first, is_own = conventions.first_band_number, alias == conventions.band_number_column
        if first is None or (alias == "fid" and not is_own):
            return {}
        if first == 0 and not is_own and not self._counts_from_zero:
            words = table.cells("band").unique().cast(pl.String).str.strip_chars()
            self._counts_from_zero = words.is_in(["0", "0.0"]).any()
        known = first > 0 or is_own or self._counts_from_zero
        return {str(number): band for number, band in enumerate(self._survey.bands, first) if known}
