"""What a feature set is."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from broker.core.arrays import Array
from broker.core.photometry import Curves
from broker.surveys import Survey

# Arrays that a feature set learns in training, such as templates. A bundle stores them.
Learnt = Mapping[str, Array]


# What an astronomer would say that a feature is about.
Group = Literal["shape", "colour", "brightness", "rise", "history", "context"]
GROUPS: tuple[Group, ...] = get_args(Group)


@dataclass(frozen=True)
class Feature:
    """Unpacks as name, unit and meaning."""

    name: str
    unit: str
    meaning: str
    group: Group = "shape"

    def __iter__(self) -> Iterator[str]:
        return iter((self.name, self.unit, self.meaning))


class Extractor(NamedTuple):
    """A feature set bound to a survey.

    `compute` takes curves as a model sees them (in time order, one point per exposure, perhaps empty)
    and returns a C-ordered float32 row for each, NaN where a feature is undefined. A row depends on
    its own curve alone, bit for bit. Safe to call from several threads.
    """

    features: tuple[Feature, ...]
    compute: Callable[[Curves], Array]


@dataclass(frozen=True)
class FeatureSet:
    name: str
    version: int  # raised when a definition changes, so that an older bundle is not fed other values
    bind: Callable[[Survey, Learnt], Extractor]  # with nothing learnt, leaves out the features that need it
    # For a set with templates: makes the `shape.Templated` of a survey and some of its bands.
    templated: Callable[[Survey, Array | None], Any] | None = None
    # For a set that finds the brightest night itself: how long ago that was, and its magnitude.
    peak_columns: tuple[str, ...] = ()
