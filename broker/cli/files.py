"""The commands that work on files: classify, features and plot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from broker.cli.progress import progress_bar
from broker.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from broker.files import LightCurves, Progress
    from broker.offline import Inputs
    from broker.pipeline import Pipeline
    from broker.scoring.bundle import Model
    from broker.surveys import Survey

_PATH = click.Path(path_type=Path)
_MODEL_HELP = "A shipped model (see `snbroker models`) or a bundle's folder."
_OUTPUT_HELP = "A .csv, .jsonl or .parquet file, or - to print CSV."


class Reading(NamedTuple):
    """The arguments that all three commands share."""

    inputs: tuple[Path, ...]
    metadata: Path | None
    zero_point: float | None
    ids_from_names: bool
    no_cuts: bool
    schemas: str | None

    def sorted(self, output: Path) -> Inputs:
        from broker.offline import check_not_an_input, sort_inputs

        check_not_an_input(output, [*self.inputs, *filter(None, [self.metadata])])
        return sort_inputs(self.inputs, self.metadata, self.zero_point, self.ids_from_names)

    def light_curves(
        self,
        inputs: Inputs,
        survey: Survey,
        progress: Progress | None,
        model: Model | None = None,
        pipeline: Pipeline | None = None,
    ) -> Iterator[LightCurves]:
        from broker.alerts import Cuts, Decoder
        from broker.files import stream_light_curves
        from broker.offline import merge_packets
        from broker.offline.request import reading_options

        cuts = pipeline.cuts if pipeline else None if self.no_cuts else Cuts()
        if inputs.format:
            narrow = bool(model and model.manifest.supernovae_only)
            yield merge_packets(
                Decoder(inputs.format, survey, cuts, narrow, self.schemas, inputs.broker), inputs, progress
            )
        else:
            yield from stream_light_curves(
                inputs.paths,
                survey,
                self.metadata,
                zero_point=self.zero_point,
                ids_from_names=self.ids_from_names,
                progress=progress,
                **reading_options(model, cuts),
            )


def input_options(command: Callable[..., None]) -> Callable[..., None]:
    """The inputs, and how to read light curves. `replay` takes these too."""
    for option in (
        click.option(
            "--ids-from-names",
            is_flag=True,
            help="A table without ids is one object, whatever it looks like.",
        ),
        click.option(
            "--zero-point",
            type=float,
            metavar="MAG",
            help="The AB zero point of a `flux` without a unit: 31.4 for nJy, 23.9 for uJy, 27.5 for SNANA.",
        ),
        click.option("--metadata", type=_PATH, metavar="FILE", help="A table with each object's redshift."),
        click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=_PATH),
    ):
        command = option(command)
    return command


def _reading_options(command: Callable[..., None]) -> Callable[..., None]:
    schemas = click.option(
        "--schemas", metavar="DIR|URL", help="Writer schemas, for Confluent-framed Rubin alerts."
    )
    no_cuts = click.option(
        "--no-cuts", is_flag=True, help="Keep alerts and points that fail the survey's cuts."
    )
    return input_options(no_cuts(schemas(command)))


def _read_shares(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, float]:
    try:
        return {name.strip(): float(share) for name, share in (each.rsplit("=", 1) for each in given)}
    except ValueError:
        raise click.BadParameter("Write a class and its share, such as Ia=0.3.") from None


@click.command()
@click.option("--model", "-m", metavar="NAME|DIR", help=f"{_MODEL_HELP} By default that of --config.")
@click.option("--output", "-o", required=True, type=_PATH, metavar="FILE", help=_OUTPUT_HELP)
@click.option(
    "--where",
    multiple=True,
    metavar="CONDITION",
    help="Keep only the rows that meet it, such as 'mag < 19.5 and p_Ia > 0.8'. May be repeated.",
)
@click.option(
    "--config", "-c", type=_PATH, metavar="FILE", help="Use its cuts and catalogues, and try its filters."
)
@click.option(
    "--filter", "filter_name", metavar="NAME", help="Keep only what passes this filter of --config."
)
@click.option(
    "--prior",
    multiple=True,
    metavar="CLASS=SHARE",
    callback=_read_shares,
    help="The share of a class among your objects, such as Ia=0.3. May be repeated.",
)
@click.option("--every-epoch", is_flag=True, help="A row per observation, from the curve up to it.")
@click.option("--explain", is_flag=True, help="Say why, in plain words and as exact contributions.")
@_reading_options
def classify(
    model: str | None,
    output: Path,
    where: tuple[str, ...],
    config: Path | None,
    filter_name: str | None,
    prior: dict[str, float],
    every_epoch: bool,
    explain: bool,
    **shared: Any,
) -> None:
    """Classify light curves or alert packets in files.

    INPUT is a file, folder or archive: SNANA text or FITS, PLAsTiCC CSV, alert packets, or a table (CSV,
    Parquet, ECSV) with object_id, mjd, band, and either flux, flux_err or mag, magerr. Writes a row per
    object for light curves, and a row per alert for packets.
    """
    if not (model or config):
        raise click.UsageError("Missing option '--model' / '-m'. Or give a --config that names one.")
    from broker.files.output import write_tables
    from broker.offline import check_not_an_input, classify_curves, classify_packets
    from broker.offline.batches import compiling_ahead
    from broker.offline.request import Request

    reading = Reading(**shared)
    inputs = reading.sorted(output)
    request = Request(model, config, where, filter_name, reading.no_cuts, reading.schemas, prior)
    pipeline, sieve = request.prepare(inputs)
    check_not_an_input(output, [Path(each.settings.file) for each in pipeline.catalogues])
    explained = sieve.explained(explain)
    outcomes: Counter[tuple[str, str]] = Counter()
    with progress_bar(str(output) != "-") as progress, compiling_ahead(pipeline.model):
        if inputs.format:
            tables = classify_packets(pipeline, inputs, explained, progress)
        else:
            batches = reading.light_curves(inputs, pipeline.model.survey, progress, pipeline.model, pipeline)
            tables = classify_curves(pipeline, batches, every_epoch, explained)
        write_tables(sieve(_counted(tables, outcomes)), output)
    rows = "1 row" if outcomes.total() == 1 else f"{outcomes.total():,} rows"
    rows = f"{sieve.kept:,} of {rows}" if sieve.is_selective else rows
    passes = "".join(f"\n  filter {name}: {count:,} passed" for name, count in sieve.passes.items())
    click.echo(f"Wrote {rows} to {output}{_summary(outcomes)}{passes}", err=True)


def _counted(tables: Iterable[pl.DataFrame], outcomes: Counter[tuple[str, str]]) -> Iterator[pl.DataFrame]:
    """Count the rows by status and by class or reason."""
    import polars as pl

    for table in tables:
        counts = table.group_by("status", pl.coalesce("class", "reason")).len()
        outcomes.update({(status, detail): count for status, detail, count in counts.iter_rows()})
        yield table
    if outcomes and all(status == "invalid" for status, _ in outcomes):
        raise InputError("None of the alerts could be read.")


def _summary(outcomes: Counter[tuple[str, str]]) -> str:
    details: dict[str, list[str]] = {}
    for (status, detail), count in sorted(outcomes.items(), key=lambda item: (item[0][0], -item[1], item[0])):
        details.setdefault(status, []).append(f"{count:,} {detail}")
    return "".join(f"\n  {status}: {', '.join(parts)}" for status, parts in details.items())


@click.command()
@click.option("--survey", metavar="des|lsst|ztf", help="The survey that the bands belong to.")
@click.option(
    "--set",
    "set_name",
    metavar="NAME",
    help="shape, event, deep, compact16, compact31, statistics or statistics13.",
)
@click.option("--model", "-m", metavar="NAME|DIR", help="In place of those two: what this model computes.")
@click.option("--output", "-o", required=True, type=_PATH, metavar="FILE", help=_OUTPUT_HELP)
@_reading_options
def features(
    survey: str | None, set_name: str | None, model: str | None, output: Path, **shared: Any
) -> None:
    """Compute a feature set for each object in files.

    INPUT is as for `classify`. Alert packets are first merged into a light curve for each object.
    """
    if (survey, set_name).count(None) != (2 if model else 0):
        raise click.UsageError("Give either --survey and --set, or --model.")
    from broker.curves import EVERYTHING
    from broker.features import find_feature_set
    from broker.files.output import write_tables
    from broker.offline import feature_tables
    from broker.scoring.bundle import load_model
    from broker.surveys import find_survey

    if loaded := load_model(model) if model else None:
        bands, extractor, selection = loaded.survey, loaded.extractor, loaded.selection
    else:
        bands, selection = find_survey(str(survey)), EVERYTHING
        extractor = find_feature_set(str(set_name)).bind(bands, {})
    reading = Reading(**shared)
    inputs = reading.sorted(output)
    with progress_bar(str(output) != "-") as progress:
        write_tables(
            feature_tables(extractor, selection, reading.light_curves(inputs, bands, progress, loaded)),
            output,
        )
    click.echo(f"Wrote {len(extractor.features)} features an object to {output}", err=True)


@click.command()
@click.option("--model", "-m", required=True, metavar="NAME|DIR", help=_MODEL_HELP)
@click.option("--output", "-o", required=True, type=_PATH, metavar="FILE", help="A .png, .pdf or .svg file.")
@click.option("--object", "object_id", metavar="ID", help="Needed if the input has several objects.")
@click.option("--all-dates", is_flag=True, help="Draw the whole curve, not only the time of the detections.")
@_reading_options
def plot(model: str, output: Path, object_id: str | None, all_dates: bool, **shared: Any) -> None:
    """Draw an object's light curve, probabilities and explanation.

    INPUT is as for `classify`.
    """
    from broker.core.drafts import replacing
    from broker.plot.figure import FORMATS, save_figure
    from broker.plot.view import object_view
    from broker.scoring.bundle import load_model

    if output.suffix.lower() not in FORMATS:
        raise InputError(f"{output}: the output's name must end in one of {', '.join(FORMATS)}.")
    loaded, reading = load_model(model), Reading(**shared)
    inputs = reading.sorted(output)
    with progress_bar(str(output) != "-") as progress:
        found = _find_object(reading.light_curves(inputs, loaded.survey, progress, loaded), object_id)
    with replacing(output) as draft:
        save_figure(object_view(loaded, found.object_ids[0].decode(), found.curves), draft, all_dates)
    click.echo(f"Wrote {output}", err=True)


def _find_object(batches: Iterable[LightCurves], object_id: str | None) -> LightCurves:
    count, examples = 0, list[str]()
    for batch in batches:
        ids = batch.facts["object_id"]
        if object_id is not None and (index := ids.index_of(object_id)) is not None:
            return batch.span(index, index + 1)
        count, examples = count + batch.size, examples or ids.head(5).to_list()
    if not count:
        raise InputError("The input has no object to draw.")
    if object_id is None and count == 1:
        return batch
    cause = "Choose one with --object" if object_id is None else f"None is {object_id!r}"
    raise InputError(
        f"The input has {count:,} objects ({', '.join(map(repr, examples))}{', ...' * (count > 5)}). {cause}."
    )
