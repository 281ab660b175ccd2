"""The `experiment` command."""

from importlib import import_module
from pathlib import Path

import click

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("name", type=click.Choice(["garg2026", "vicedomini2020"]))
@click.option("--data", required=True, type=_FOLDER, help="Folder that holds spcc/ and plasticc/.")
@click.option("--output", required=True, type=_FOLDER, help="Folder for report.html and results.json.")
@click.option("--only", multiple=True, metavar="PART", help="Run this part alone; may be repeated.")
def experiment(name: str, data: Path, output: Path, only: tuple[str, ...]) -> None:
    """Repeat a paper's study and set the results beside the published ones."""
    import_module(f"training.experiments.{name}").run(data, output, only)
