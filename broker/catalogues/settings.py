"""An entry of the `catalogues:` section."""

import os
import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from broker.core.settings import Settings
from broker.errors import InputError
from broker.records.fields import RECORD_FIELDS


class Catalogue(Settings, frozen=True):
    """The settings from `ra` on are names of columns. The first three are found without, if usual."""

    name: str
    file: str
    radius_arcsec: Annotated[float, Meta(gt=0, le=3600)] = 2.0
    ra: str | None = None
    dec: str | None = None
    id: str | None = None
    redshift: str | None = None
    distance_mpc: str | None = None  # a luminosity distance, for rows without a redshift
    redshift_err: str | Annotated[float, Meta(gt=0, le=8)] | None = None  # or one error for all rows

    def __post_init__(self) -> None:
        force_setattr(self, "file", os.path.expanduser(self.file))  # noqa: PTH111
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", self.name):
            raise InputError(
                f"{self.name!r} cannot name a catalogue. Use up to 40 letters, digits, '_' and '-', "
                "with a letter first"
            )
        own = f"{self.name.lower()}_arcsec", f"{self.name.lower()}_id"
        if own[0].startswith("p_") or any(field.name in own for field in RECORD_FIELDS):
            raise InputError(
                f"A catalogue cannot be named {self.name!r}, as its fields {own[0]} and {own[1]} would "
                "clash with the record's own. Choose another name"
            )


def check_names(catalogues: Sequence[Catalogue]) -> None:
    names = [each.name.lower() for each in catalogues]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"The catalogue name {name!r} is used twice")
