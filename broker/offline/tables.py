"""`broker.classify`: a table of light curves in, a table of classifications out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, overload

import polars as pl

from broker.files import stream_light_curves, table_light_curves
from broker.files.formats.tables import like
from broker.offline.batches import classify_curves, classify_packets
from broker.offline.inputs import sort_inputs, sort_table
from broker.offline.request import Request, reading_options
from broker.scoring.bundle import Model

Table = TypeVar("Table")


@overload
def classify(
    light_curves: str | Path | list[str] | list[Path],
    model: str | Path | Model | None = None,
    *,
    metadata: object = None,
    every_epoch: bool = False,
    explain: bool = False,
    zero_point: float | None = None,
    where: str | Sequence[str] = (),
    config: str | Path | None = None,
    filter: str | None = None,
) -> pl.DataFrame: ...
@overload
def classify(
    light_curves: Table,
    model: str | Path | Model | None = None,
    *,
    metadata: object = None,
    every_epoch: bool = False,
    explain: bool = False,
    zero_point: float | None = None,
    where: str | Sequence[str] = (),
    config: str | Path | None = None,
    filter: str | None = None,
) -> Table: ...
def classify(
    light_curves: Any,
    model: str | Path | Model | None = None,
    *,
    metadata: object = None,
    every_epoch: bool = False,
    explain: bool = False,
    zero_point: float | None = None,
    where: str | Sequence[str] = (),
    config: str | Path | None = None,
    filter: str | None = None,
) -> Any:
    """Classify light curves. Returns a table of the kind given, with a row per object in order of id.

    Args:
        light_curves: A pandas, polars, Arrow or astropy table with a row per observation: `object_id`,
            `mjd`, `band`, either `flux`, `flux_err` or `mag`, `magerr`, and optionally `redshift`.
            Or the paths of light-curve files, for which the result is a polars table. Files or a
            table of alerts, such as Fink's Parquet, give a row per alert.
        model: A shipped model's name, a bundle's folder or a loaded model. By default that of `config`.
        metadata: A table or file with a row per object, giving its redshift, position or extinction.
        every_epoch: Give a row per observation, each from the curve up to that observation.
        explain: Add the columns `why`, in plain words, and `explanation`, with the exact contributions.
        zero_point: The AB zero point of `flux`, if the table states none. Simulations assume 27.5.
        where: Keep only the rows that meet these conditions, such as `mag < 19.5 and p_Ia > 0.8`.
        config: A configuration file, for its cuts, catalogues and filters. It needs no `kafka`.
        filter: Keep only the rows that pass this filter of the configuration.

    Raises:
        InputError: The table or model cannot be used. The message names the row and the cause.

    >>> import polars as pl
    >>> table = pl.DataFrame({"object_id": "a", "mjd": [56200.0, 56205.0], "band": ["g", "r"],
    ...                       "flux": [80.0, 120.0], "flux_err": [4.0, 5.0]})
    >>> classify(table, model="spcc").select("object_id", "status", "n_detections").row(0)
    ('a', 'classified', 2)
    """
    listed = light_curves if isinstance(light_curves, list | tuple) else [light_curves]
    are_paths = bool(listed) and all(isinstance(item, str | Path) for item in listed)
    inputs = sort_inputs(listed, metadata, zero_point) if are_paths else sort_table(light_curves, metadata)
    pipeline, sieve = Request(model, config, where, filter).prepare(inputs)
    explained = sieve.explained(explain)
    if inputs.format:
        return like(light_curves, pl.concat(sieve(classify_packets(pipeline, inputs, explained))))
    read = stream_light_curves if are_paths else table_light_curves
    batches = read(
        light_curves,
        pipeline.model.survey,
        metadata,
        zero_point=zero_point,
        **reading_options(pipeline.model, pipeline.cuts),
    )
    return like(light_curves, pl.concat(sieve(classify_curves(pipeline, batches, every_epoch, explained))))
