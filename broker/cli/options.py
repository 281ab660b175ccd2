"""The option that names a deployment."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


def config_option(for_stream: bool = True) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Gives the command a loaded Config. Only one that is `for_stream` needs a model and a cluster."""

    def load(context: click.Context, option: click.Parameter, path: Path) -> object:
        from broker.config.deployment import load_config

        return load_config(path, for_stream)

    return click.option(
        "--config",
        "-c",
        required=True,
        type=click.Path(path_type=Path),
        metavar="FILE",
        callback=load,
        help="The deployment's YAML file.",
    )
