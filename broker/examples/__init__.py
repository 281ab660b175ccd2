"""`snbroker examples`: the files that the README and the tutorial use."""

import shutil
from pathlib import Path

import click

from broker.core.resources import MODELS
from broker.errors import InputError
from broker.examples.download import write_download

_DEPLOY = MODELS.with_name("deploy")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
def examples(folder: Path) -> None:
    """Write made-up light curves and example configurations to a new folder."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} already has files in it. Name a new or an empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    write_download(folder / "download.csv")
    for name in ("tutorial.yaml", "inbox.py"):
        shutil.copyfile(Path(__file__).with_name(name), folder / name)
    for name in ("config", "kafka"):
        shutil.copytree(_DEPLOY / name, folder / name, copy_function=shutil.copyfile)
    (folder / "kafka" / "run-local").chmod(0o755)
    click.echo(f"Wrote {', '.join(sorted(path.name for path in folder.iterdir()))} to {folder}", err=True)
