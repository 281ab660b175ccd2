"""Six made-up ZTF objects, in the form in which Fink's API gives light curves. None of them is in the sky."""

import csv
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

_LAST_JD = 2461101.8  # the night of 1 to 2 March 2026 at Palomar
_DEPTH_MAG = 20.4
_COLUMNS = "i:objectId i:candid i:jd i:fid i:magpsf i:sigmapsf i:diffmaglim i:isdiffpos i:ra i:dec d:tag"

# The brightness against that of the peak, so many days after the start, in g (0) or r (1).
Shape = Callable[[float, int], float]


def _type_ia(days: float, red: int) -> float:
    x = days / (17.5 + red)
    bump = 0.22 * math.exp(-(((days - 42) / 10) ** 2)) * red
    tail = (0.08 + 0.12 * red) * math.exp(-days / 70) / (1 + math.exp((35 - days) / 5))
    return float(x**2.3 * math.exp(2.3 / 1.7 * (1 - x**1.7)) * (1 - 0.12 * red) + bump + tail)


def _type_ii(days: float, red: int) -> float:
    return (1 - math.exp(-days / (2.5 + red))) * math.exp(-days / (45 + 220 * red)) * (1 - 0.15 * red)


def _dwarf_nova(days: float, red: int) -> float:
    return math.exp(-days / 8) / (1 + math.exp(days - 15)) * (1 - 0.15 * red)


def _quasar(days: float, red: int) -> float:
    return (0.6 + 0.25 * math.sin(days / 37) + 0.15 * math.sin(days / 9.5)) * (1 - 0.1 * red)


class MadeUpObject(NamedTuple):
    name: str
    shape: Shape
    age_days: float  # on the last night
    peak_mag: float
    ra: float
    dec: float


_OBJECTS = (
    MadeUpObject("example-1", _type_ia, 10.5, 17.2, 185.7288, 15.8236),
    MadeUpObject("example-2", _type_ia, 58.5, 17.6, 150.1192, 32.2058),
    MadeUpObject("example-3", _type_ii, 70.7, 18.0, 210.9107, 54.3117),
    MadeUpObject("example-4", _dwarf_nova, 20.5, 16.0, 105.4421, 8.1305),
    MadeUpObject("example-5", _type_ia, 12.5, 17.9, 201.3651, -11.0192),
    MadeUpObject("example-6", _quasar, 400.0, 19.0, 163.2504, 44.9173),
)


def _rows(made: MadeUpObject, random: Random) -> Iterator[list[object]]:
    """A visit in each band every other night, from a week before the start. What is too faint is a limit."""
    for nights_ago in range(2 * int(made.age_days / 2) + 6, -1, -2):
        for red in (0, 1):
            jd, days = _LAST_JD - nights_ago + 0.04 * red, made.age_days - nights_ago + 0.04 * red
            depth = round(_DEPTH_MAG + random.uniform(-0.3, 0.3), 2)
            mag = made.peak_mag - 2.5 * math.log10(made.shape(days, red)) if days > 0 else math.inf
            if mag > depth:
                yield [made.name, "", f"{jd:.5f}", red + 1, "", "", depth, "", "", "", "upperlim"]
                continue
            error = math.hypot(0.03, 0.217 * 10 ** (0.4 * (mag - depth)))
            measured = f"{random.gauss(mag, error):.3f}", f"{error:.3f}"
            candid, place = random.randrange(10**18), (made.ra, made.dec)
            yield [made.name, candid, f"{jd:.5f}", red + 1, *measured, depth, "t", *place, "valid"]


def write_download(path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS.split())
        for seed, made in enumerate(_OBJECTS):
            writer.writerows(_rows(made, Random(seed)))
