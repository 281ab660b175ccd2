"""Conditions and filters, tried on tables of records as the stream would apply them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from broker.core.arrays import Array
from broker.curves import CurveStore
from broker.records import Filter
from broker.records.conditions import Condition, Vocabulary, parse_conditions, tests_of, texts_of
from broker.records.filters import meets, unrepeated


class Sieve:
    """Keeps the rows that meet `where` and pass the filter `only`. It adds the column `filters` if given any.

    Raises InputError for a condition that could not work.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        where: str | Sequence[str] = (),
        filters: Sequence[Filter] = (),
        only: str | None = None,
    ) -> None:
        self._where = parse_conditions(texts, vocabulary) if (texts := texts_of(where)) else None
        self._filters = {each.name: (each, each.parse(vocabulary)) for each in filters}
        self._only, self._memory = only, CurveStore()
        self.passes = Counter(dict.fromkeys(self._filters, 0))
        self.is_selective, self.kept = bool(self._where or only), 0

    def __call__(self, tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The tables must come in order, for the sake of `once`."""
        for table in tables:
            column, names = _columns_of(table), []
            keep = self._meets_where(column, table)
            for name, (settings, condition) in self._filters.items():
                rows = np.flatnonzero(_met(condition, column, table))
                rows = rows[
                    unrepeated(settings, self._memory, column("object_id")[rows], column("mjd")[rows])
                ]
                passed = np.bincount(rows, minlength=table.height) > 0
                names.append(pl.when(pl.Series(passed)).then(pl.lit(name)))
                self.passes[name] += len(rows)
                keep = keep & passed if name == self._only else keep
            if names:
                listed = pl.concat_str(names, separator=",", ignore_nulls=True).replace("", None)
                table = table.with_columns(filters=listed)
            self.kept += int(keep.sum())
            yield table.filter(keep) if self.is_selective else table

    def explained(self, asked: bool) -> Callable[[pl.DataFrame], Array] | None:
        """What marks the rows to explain, if the user or the chosen filter asks for that."""
        return self._may_keep if asked or (self._only and self._filters[self._only][0].explain) else None

    def _may_keep(self, table: pl.DataFrame) -> NDArray[np.bool_]:
        """Leaves `once` aside, and so can be asked from any thread. Only these rows need explaining."""
        column = _columns_of(table)
        keep = self._meets_where(column, table)
        return keep & _met(self._filters[self._only][1], column, table) if self._only else keep

    def _meets_where(self, column: Callable[[str], Array], table: pl.DataFrame) -> NDArray[np.bool_]:
        if not self._where:
            return np.ones(table.height, bool)
        of_status = any(test.field in ("status", "reason") for test in tests_of(self._where))
        return meets(self._where, column) if of_status else _met(self._where, column, table)


def _met(condition: Condition, column: Callable[[str], Array], table: pl.DataFrame) -> NDArray[np.bool_]:
    """The stream publishes only what is classified."""
    met: Array = meets(condition, column) & table["class"].is_not_null().to_numpy()
    return met


def _columns_of(table: pl.DataFrame) -> Callable[[str], Array]:
    @cache
    def column(name: str) -> Array:
        if table[name].dtype == pl.String:
            return table[name].fill_null("").cast(pl.Binary).to_numpy().astype("S")
        return table[name].to_numpy()

    return column
