"""From paths or a table to light curves."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from broker.alerts.cuts import Cuts
from broker.core.arrays import Array
from broker.core.photometry import POINT, Curves, concatenate_curves
from broker.core.quality import Defect
from broker.core.sources import LATEST_MJD
from broker.errors import InputError
from broker.files.formats.detect import Progress, read_files
from broker.files.formats.snana import Snana
from broker.files.formats.tables import read_memory
from broker.files.grouping.external_sort import PointSorter
from broker.files.grouping.objects import NUMBER, ObjectIndex
from broker.files.grouping.provisional import are_detections, decide, is_provisional
from broker.files.lightcurves import LightCurves
from broker.files.metadata import metadata_sheets
from broker.files.photometry.brightness import FluxUnit
from broker.files.photometry.naming import Namer
from broker.files.photometry.nested import unnest
from broker.files.photometry.observations import (
    ObservationReader,
    holds_metadata,
    holds_photometry,
    ids_of_objects,
    read_context,
)
from broker.files.photometry.raw_table import RawTable, joined
from broker.files.photometry.tally import Tally
from broker.surveys import Survey

Paths = str | Path | Iterable[str | Path]

_SMALL_SHEET_ROWS, _SMALL_SHEETS, _LAYOUTS = 2000, 256, 4
_USUAL_CUTS = Cuts()
_POINT_ROLES = ("object_id", "mjd", "band", "flux", "flux_err", "mag", "mag_err", "zp", "sign", "limit")


def read_light_curves(paths: Paths, survey: Survey, metadata: Any = None, **options: Any) -> LightCurves:
    """All the light curves of `stream_light_curves` at once."""
    parts = list(stream_light_curves(paths, survey, metadata, **options))
    return LightCurves(
        np.concatenate([part.object_ids for part in parts]),
        concatenate_curves([part.curves for part in parts]),
        pl.concat([part.facts for part in parts]),
    )


def stream_light_curves(
    paths: Paths, survey: Survey, metadata: Any = None, *, progress: Progress | None = None, **options: Any
) -> Iterator[LightCurves]:
    """Whole objects from files, folders and archives, about 130,000 points at a time.

    Everything is read before the first batch comes, so an InputError is raised before any. Points
    wait in a temporary file. `metadata` is a path or a table; without it, a table among the inputs
    serves that has no photometry and a name such as metadata.csv or labels.csv. The options are:

        zero_point: That of a `flux` without a unit.
        real_sky: The curves are for a model of the real sky, so such a flux is not taken to be on 27.5.
        cuts: Those that leave out bad points. None keeps them.
        facts: If false the facts are the ids alone, which is quicker.
        ids_from_names: A table without ids is one object even if it looks like several.
    """
    paths = [paths] if isinstance(paths, str | Path) else list(paths)
    with closing(_Collector(survey, **options)) as collector:
        collector.add_metadata(metadata)
        for part, named in read_files(paths, collector.has_facts, progress):
            if isinstance(part, Snana):
                collector.add_snana(part)
            elif collector.add_nested(part):
                continue
            elif holds_photometry(part) or (named and not holds_metadata(part)):
                collector.add_photometry(part)
            elif metadata is None and holds_metadata(part):
                collector.tally.note(f"Using {part.origin} as metadata.")
                collector.add_metadata_sheet(part)
            elif "object_id" in part.roles and not holds_metadata(part):
                collector.tally.note(f"Left out {part.origin}, which holds no photometry.")
        if not collector.has_photometry:
            raise InputError(
                f"No light curves in {', '.join(map(str, paths))}. A table of them has the columns "
                "object_id, mjd, band, and either flux, flux_err or mag, magerr."
            )
        yield from collector.light_curves(progress)


def table_light_curves(
    table: Any, survey: Survey, metadata: Any = None, **options: Any
) -> Iterator[LightCurves]:
    """`stream_light_curves` for a pandas, polars, Arrow or astropy table, or for parsed JSON."""
    with closing(_Collector(survey, **options)) as collector:
        collector.add_metadata(metadata)
        for sheet in read_memory(table, "light_curves"):
            if not collector.add_nested(sheet):
                collector.add_photometry(sheet)
        yield from collector.light_curves(None)


class _Collector:
    def __init__(
        self,
        survey: Survey,
        zero_point: float | None = None,
        real_sky: bool = False,
        cuts: Cuts | None = _USUAL_CUTS,
        facts: bool = True,
        ids_from_names: bool = False,
    ) -> None:
        self._survey, self.has_facts, self.tally = survey, facts, Tally()
        self._reader = ObservationReader(survey, FluxUnit(zero_point, real_sky), cuts, self.tally)
        self._namer = Namer(ids_from_names, self.tally)
        self._objects, self._points = ObjectIndex(), PointSorter()
        self._waiting: dict[str, list[RawTable]] = {}
        self.has_photometry = self._has_metadata = False

    def close(self) -> None:
        self._points.close()

    def add_metadata(self, metadata: Any) -> None:
        if metadata is not None:
            for sheet in metadata_sheets(metadata):
                self.add_metadata_sheet(sheet)

    def add_metadata_sheet(self, sheet: RawTable) -> None:
        self._has_metadata = True
        numbers = self._objects.number(sheet.object_ids(), observed=False)
        self._objects.metadata.add(numbers, self._context(sheet))
        self._objects.metadata_facts.add(
            sheet.frame.with_columns(numbers) if self.has_facts else numbers.to_frame()
        )
        if not self.has_facts and "redshift" not in sheet.roles:
            self.tally.note(f"{sheet.origin} has no column redshift or hostgal_photoz, so it gives none.")

    def add_nested(self, sheet: RawTable) -> bool:
        """Returns whether its cells held photometry."""
        if not (found := unnest(sheet)):
            return False
        for objects in found.objects:
            numbers = self._objects.number(ids_of_objects(objects)[0], observed=True)
            if self.has_facts:
                self._objects.facts.add(objects.frame.with_columns(numbers))
        for photometry in found.photometry:
            self.add_photometry(photometry)
        return True

    def add_photometry(self, sheet: RawTable) -> None:
        """Small sheets, as from a folder with a file for each object, are read many at a time."""
        sheet = self._namer.with_ids(sheet)
        layout = "\n".join([sheet.part, *sheet.frame.columns])
        if layout in self._waiting and not sheet.is_like(self._waiting[layout][0]):
            self._read_waiting(layout)
        elif layout not in self._waiting and len(self._waiting) == _LAYOUTS:
            self._read_waiting(next(iter(self._waiting)))
        self._waiting.setdefault(layout, []).append(sheet)
        self.has_photometry = True
        if sheet.frame.height > _SMALL_SHEET_ROWS or len(self._waiting[layout]) == _SMALL_SHEETS:
            self._read_waiting(layout)

    def _read_waiting(self, layout: str) -> None:
        sheet = joined(self._waiting.pop(layout))
        numbers = self._add_points(sheet)
        if self.has_facts:
            used = [sheet.column(role).name for role in _POINT_ROLES if role in sheet.roles]
            self._objects.facts.add(sheet.frame.with_columns(numbers).drop(used))

    def add_snana(self, snana: Snana) -> None:
        self._add_points(snana.photometry(self._survey))
        numbers = self._objects.number(snana.heads.object_ids(), observed=True)
        self._objects.context.add(numbers, read_context(snana.heads))
        if self.has_facts:
            self._objects.facts.add(snana.facts.with_columns(numbers))

    def _context(self, sheet: RawTable) -> Array | None:
        if "redshift" not in sheet.roles and any(name.strip().lower() == "z" for name in sheet.frame.columns):
            self.tally.note(f"{sheet.origin}: the column z is not used. If it is a redshift, name it so.")
        return read_context(sheet)

    def _add_points(self, sheet: RawTable) -> pl.Series:
        """Returns the number of each row's object."""
        object_ids, points, valid, is_cut = self._reader.read(sheet)
        self.has_photometry = True
        numbers = self._objects.number(object_ids, observed=True)
        trusted = numbers.set(pl.Series(is_cut), None) if is_cut.any() else numbers
        if (context := self._context(sheet)) is not None:
            # As in packets, the newest detection gives the position. Other rows count as older than any.
            self._objects.context.add(trusted, context, points["mjd"] + LATEST_MJD * are_detections(points))
        self._points.add(numbers.fill_null(0).to_numpy()[valid], points.compress(valid))
        return numbers

    def light_curves(self, progress: Progress | None) -> Iterator[LightCurves]:
        """At least one batch, even if there is no object."""
        for layout in list(self._waiting):
            self._read_waiting(layout)
        self._reader.finish()
        objects = self._objects.objects()
        self._report(objects[NUMBER])
        context = self._objects.context_of(objects[NUMBER])
        facts = self._objects.facts_of(objects)
        if objects.is_empty():
            yield LightCurves(
                np.empty(0, "S1"), Curves(np.zeros(1, np.int64), np.empty(0, POINT), context), facts
            )
            return
        start = 0
        for offsets, points in self._points.curves(objects[NUMBER].to_numpy()):
            part = slice(start, start := start + len(offsets) - 1)
            object_ids = objects["object_id"][part].cast(pl.Binary).to_numpy().astype("S")
            if progress:
                progress("Computing", part.start, objects.height)
            curves = self._decided(Curves(offsets, points, context[part]), object_ids)
            yield LightCurves(object_ids, curves, facts[part])
        self.tally.report()

    def _decided(self, curves: Curves, object_ids: Array) -> Curves:
        if not is_provisional(curves.points):
            return curves
        defects = decide(curves.offsets, curves.points)

        def describe(row: int) -> str:
            name, point = object_ids[curves.owners[row]].decode(), curves.points[row]
            return f"that of {name!r} in {self._survey.bands[point['band']]} at MJD {point['mjd']:.5f}"

        self.tally.leave_out(Defect.OTHER_BAND.name.lower(), defects == Defect.OTHER_BAND, describe)
        self.tally.leave_out("beside_bad_source", defects == Defect.BOGUS, describe)
        return curves.where(defects == 0) if defects.any() else curves

    def _report(self, numbers: pl.Series) -> None:
        self.tally.report()
        described = self._objects.metadata_facts.reduced()[NUMBER]
        if self._has_metadata and (absent := (~numbers.is_in(described.implode())).sum()):
            self.tally.note(f"The metadata has no row for {absent} of the {len(numbers)} objects.")
