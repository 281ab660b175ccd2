"""The `snbroker` command. Command modules import heavy libraries only when they run."""

import atexit
import gc
import logging
import os
import signal
import sys
from importlib import import_module

import click

from broker.errors import BrokerError, InputError

_COMMANDS = {
    "demo": "broker.cli.stream",
    "examples": "broker.examples",
    "run": "broker.cli.stream",
    "replay": "broker.cli.stream",
    "tail": "broker.cli.stream",
    "check": "broker.cli.stream",
    "dead-letters": "broker.cli.stream",
    "portal": "broker.cli.portal",
    "targets": "broker.cli.portal",
    "history": "broker.cli.portal",
    "classify": "broker.cli.files",
    "features": "broker.cli.files",
    "plot": "broker.cli.files",
    "models": "broker.cli.models",
    "train": "training.cli",
    "evaluate": "training.cli",
    "protocol": "training.cli",
    "experiment": "training.experiments.cli",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(_COMMANDS[cmd_name]), cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (BrokerError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            mistakes = (InputError, FileNotFoundError, IsADirectoryError, NotADirectoryError, FileExistsError)
            ctx.exit(2 if isinstance(error, mistakes) else 1)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="snbroker")
def main() -> None:
    """Classify supernovae and other transients in survey alert streams and light-curve files."""
    # Idle BLAS and OpenMP threads spin, which on a busy machine costs several times the work itself.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # Imports and batches make many objects and few cycles, so collections are rare, and the last is left out.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # As an exception, so that drafts and temporary files are removed. Workers set their own handler.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    logging.basicConfig(format="%(message)s", stream=sys.stderr)
    for package in ("broker", "training"):
        logging.getLogger(package).setLevel(logging.INFO)
