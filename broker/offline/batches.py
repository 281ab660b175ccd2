"""Light curves or packets through the pipeline on all cores, giving a table for each batch."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any, TypeVar
from zlib import crc32

import numpy as np
import polars as pl
from msgspec.structs import fields as struct_fields

from broker.alerts import Decoder
from broker.core.arrays import Array
from broker.core.batch import Reason, Records
from broker.core.photometry import concatenate_curves
from broker.curves import CurveStore, Limits, Selection, model_view
from broker.errors import InputError
from broker.features.base import Extractor
from broker.files import LightCurves, Progress
from broker.kernels.meanwhile import compiling_meanwhile
from broker.offline.alerts import decode_inputs
from broker.offline.inputs import Inputs
from broker.pipeline import Pipeline
from broker.records.table import record_table
from broker.scoring.bundle import Model
from broker.scoring.explain import Driver
from broker.scoring.words import explanations_of

Job = TypeVar("Job")
Result = TypeVar("Result")
# Marks the rows of a table that are to be explained. None leaves out the columns too.
Explain = Callable[[pl.DataFrame], Array] | None

# Files are not in time order across objects, so no object may expire.
FILE_LIMITS = Limits(lifetime_days=1e9)
_THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_POINTS_PER_JOB = 1 << 15
_DRIVER = pl.Schema({field.name: str if field.type is str else float for field in struct_fields(Driver)})


def compiling_ahead(model: Model) -> AbstractContextManager[None]:
    """On a first run, another core compiles the model's kernels."""
    return (
        compiling_meanwhile("broker.offline.ahead", model.manifest.feature_set)
        if _THREADS > 1
        else nullcontext()
    )


def classify_curves(
    pipeline: Pipeline, batches: Iterable[LightCurves], every_epoch: bool, explain: Explain
) -> Iterator[pl.DataFrame]:
    """Rows for each object or observation, in order. An object without valid points has one, skipped."""

    def whole(part: LightCurves) -> pl.DataFrame:
        records = pipeline.score_curves(part.object_ids, part.curves)
        return _table(records, pipeline, explain).with_columns(alert_id=pl.lit(None, pl.String))

    def epochs(part: LightCurves) -> pl.DataFrame:
        table = _table(pipeline.score(part.epoch_alerts(), CurveStore(pipeline.limits)), pipeline, explain)
        empty = np.flatnonzero(part.curves.lengths == 0)
        if not len(empty):
            return table
        return _ordered([table, whole(part.take(empty))], [part.curves.owners, empty])

    return _in_parallel(epochs if every_epoch else whole, _jobs(batches))


def classify_packets(
    pipeline: Pipeline, inputs: Inputs, explain: Explain, progress: Progress | None = None
) -> Iterator[pl.DataFrame]:
    """A row for each alert and each unreadable payload, in the order of the files."""
    stores = [CurveStore(pipeline.limits) for _ in range(_THREADS)]

    def score(job: tuple[Any, CurveStore]) -> pl.DataFrame:
        return _table(pipeline.score(*job), pipeline, explain)

    for alerts, unreadable, _ in decode_inputs(pipeline.decode, inputs, progress):
        # Each object keeps to one store, so that its alerts are merged in order.
        shards = np.array([crc32(key) % len(stores) for key in alerts.object_ids.tolist()], int)
        rows = [np.flatnonzero(shards == shard) for shard in range(len(stores))]
        tables = list(_in_parallel(score, zip(map(alerts.take, rows), stores, strict=True)))
        invalid = (
            tables[0]
            .clear(len(unreadable))
            .with_columns(
                status=pl.lit(Reason.UNREADABLE.status),
                reason=pl.lit(Reason.UNREADABLE.name.lower()),
                model=pl.lit(pipeline.model.label),
            )
        )
        messages = [alerts.heads["message"], np.array([payload.message for payload in unreadable], int)]
        yield _ordered([_ordered(tables, rows), invalid], messages)


def merge_packets(decoder: Decoder, inputs: Inputs, progress: Progress | None = None) -> LightCurves:
    """Each object's light curve after all its alerts that pass the decoder's cuts."""
    store = CurveStore(FILE_LIMITS)
    passed: set[bytes] = set()
    for alerts, _, _ in decode_inputs(decoder.decode, inputs, progress):
        store.merge(alerts, keep_curves=False)
        passed.update(alerts.object_ids[alerts.heads["reason"] == Reason.NONE].tolist())
    object_ids = sorted(passed)
    if not object_ids:
        raise InputError("No alert could be read and passed the cuts. --no-cuts switches the cuts off.")
    curves = concatenate_curves([store.curve(key) for key in object_ids])
    return LightCurves(
        np.array(object_ids), curves, pl.DataFrame({"object_id": map(bytes.decode, object_ids)})
    )


def feature_tables(
    extractor: Extractor, selection: Selection, batches: Iterable[LightCurves]
) -> Iterator[pl.DataFrame]:
    """A row for each object: its id and its features, null where one is undefined."""
    names = [feature.name for feature in extractor.features]

    def compute(part: LightCurves) -> pl.DataFrame:
        values = extractor.compute(model_view(part.curves, selection))
        table = pl.DataFrame(values, names, orient="row", nan_to_null=True)
        return table.insert_column(0, part.facts["object_id"])

    return _in_parallel(compute, _jobs(batches))


def _table(records: Records, pipeline: Pipeline, explain: Explain) -> pl.DataFrame:
    table = record_table(records, pipeline.model, pipeline.catalogues)
    if not explain:
        return table
    chosen = np.flatnonzero(explain(table)[records.classified])
    fields = explanations_of(pipeline.model, records.pick(chosen))
    places = pl.Series(dtype=pl.UInt32).clear(table.height)
    places.scatter(records.classified[chosen], np.arange(len(chosen)))
    return table.with_columns(
        why=pl.Series(fields["why"], dtype=pl.String).gather(places),
        explanation=_driver_lists(fields["explanation"]).gather(places),
    )


def _driver_lists(lists: list[list[Driver]]) -> pl.Series:
    """All of one model's lists are equally long."""
    flat = list(chain.from_iterable(lists))
    drivers = pl.DataFrame({name: list(map(attrgetter(name), flat)) for name in _DRIVER}, _DRIVER).to_struct()
    return drivers.reshape((len(lists), len(lists[0]))).arr.to_list() if lists else drivers.implode().clear()


def _ordered(tables: list[pl.DataFrame], places: list[Any]) -> pl.DataFrame:
    return pl.concat(tables)[np.argsort(np.concatenate(places), kind="stable")]


def _jobs(batches: Iterable[LightCurves]) -> Iterator[LightCurves]:
    for batch in batches:
        cuts = np.flatnonzero(np.diff(batch.curves.offsets[:-1] // _POINTS_PER_JOB)) + 1
        yield from (batch.span(start, stop) for start, stop in pairwise([0, *cuts.tolist(), batch.size]))


def _in_parallel(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """`map` on all cores, as kernels release the GIL. Unlike `Executor.map`, it runs only a little ahead."""
    with ThreadPoolExecutor(_THREADS) as pool:
        running: deque[Future[Result]] = deque()
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > 2 * _THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
