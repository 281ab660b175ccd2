"""The commands of the archive: portal, targets and history."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker.cli.options import config_option

if TYPE_CHECKING:
    from broker.config.deployment import Config

PRINTED_ROWS = 1000

_output_option = click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path, allow_dash=True),
    metavar="FILE",
    help="Write every field to a .csv, .parquet or .jsonl file; - prints CSV.",
)
_model_option = click.option(
    "--model", metavar="NAME", help="One of `more_models`, in place of the main one."
)


@click.command()
@config_option()
@click.option("--exit", "stop", is_flag=True, help="Stop once the archive has all that is published so far.")
def portal(config: Config, stop: bool) -> None:
    """Keep the archive, serve the page and send notifications, without running a worker.

    `snbroker run` does this too, unless it is given --no-portal.
    """
    from broker.kafka.portal.child import portal_listener
    from broker.kafka.portal.service import Portal
    from broker.kafka.supervisor import stop_on_signals
    from broker.monitor.logs import configure_logging

    configure_logging("portal")
    service = Portal(config, stop_on_signals())
    with portal_listener(config, must_be_given=not stop) as listener:
        service.run(listener, lambda: stop)


@click.command()
@config_option(for_stream=False)
@click.option("--where", multiple=True, metavar="CONDITION", help="As in a filter, such as 'mag < 19.5'.")
@click.option("--filter", metavar="NAME", help="Only objects that have passed this filter.")
@click.option(
    "--since", metavar="DATE", help="With an alert, or a pass, from then on: 2026-03-01, an MJD, 3d."
)
@click.option("--until", metavar="DATE", help="With one before then.")
@click.option("--near", nargs=3, metavar="RA DEC ARCSEC", help="In degrees, or as 12:30:49 -12:23:28.")
@click.option("--site", metavar="NAME|LAT,LON", help="Only what is up there tonight, with its airmass.")
@click.option("--night", metavar="DATE", help="The date of the evening at the site, in place of tonight.")
@click.option("--max-airmass", type=float, metavar="X", help="What counts as up (2.5).")
@click.option("--sort", metavar="FIELD", help="Smallest first; -FIELD for the largest. By default -newest.")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="At most so many objects.")
@click.option(
    "--offset", type=click.IntRange(0, 10**9), default=0, metavar="N", help="Leave out the first N."
)
@_model_option
@_output_option
def targets(config: Config, limit: int | None, offset: int, output: Path | None, **parts: Any) -> None:
    """List objects in the archive, each with its newest record. Needs no Kafka."""
    import polars as pl

    from broker.files.output import write_tables
    from broker.portal.archive.targets import Query
    from broker.portal.dates import moment_of
    from broker.portal.lookup import opened, target_list
    from broker.portal.printing import printed

    _spare_catalogues(output, config)
    with opened(config) as connection:
        found = target_list(connection, config, Query(**parts))
        total = found.count()
        shown = max(min(limit or (total if output else PRINTED_ROWS), total - offset), 0)
        if output:
            write_tables(found.tables(limit, offset), output)
        else:
            _show(printed(pl.concat(found.tables(limit or PRINTED_ROWS, offset)), found.fields))
    summary = f"{shown:,} of " * (shown < total) + f"{total:,} object{'s' * (total != 1)}"
    if night := found.night:
        dusk, dawn = map(moment_of, night.mjds[[0, -1]])
        summary += f" up at {night.site} from {dusk:%Y-%m-%d %H:%M} to {dawn:%H:%M} UTC"
    click.echo(summary + ". --limit, --offset or --output gives the others" * (shown < total), err=True)


@click.command()
@click.argument("object_id", metavar="OBJECT")
@config_option(for_stream=False)
@_model_option
@_output_option
def history(object_id: str, config: Config, model: str | None, output: Path | None) -> None:
    """Show an object's records as they were published. Needs no Kafka."""
    from broker.files.output import write_tables
    from broker.portal.lookup import object_history, opened
    from broker.portal.printing import printed

    _spare_catalogues(output, config)
    with opened(config) as connection:
        records = object_history(connection, config, object_id, model)
    if output:
        write_tables([records], output)
    else:
        _show(printed(records, ["revision", "n_detections"]))


def _spare_catalogues(output: Path | None, config: Config) -> None:
    if output and config.catalogues:
        from broker.offline import check_not_an_input

        check_not_an_input(output, [Path(each.file) for each in config.catalogues])


def _show(lines: Iterable[str]) -> None:
    click.echo("\n".join(lines))
