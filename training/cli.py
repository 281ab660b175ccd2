"""The `train` and `evaluate` commands."""

from pathlib import Path

import click

_DATA = click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, path_type=Path),
    help="Labelled light curves: a file, folder or archive.",
)
_METADATA = click.option(
    "--metadata",
    type=click.Path(exists=True, path_type=Path),
    help="A table with a row for each object: its label, redshift.",
)
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("recipe")
@_DATA
@_METADATA
@click.option("--output", required=True, type=_FOLDER, help="The folder to write the model to.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), help="Replaces the recipe's seed.")
def train(recipe: str, data: Path, metadata: Path | None, output: Path, seed: int | None) -> None:
    """Train a model. RECIPE is a YAML file or the name of a shipped model."""
    from msgspec.structs import replace

    from broker.scoring.bundle import save_model
    from training.fit import fit
    from training.recipe import load_recipe
    from training.selection import load_for_recipe, training_part

    settings = load_recipe(recipe)
    if seed is not None:
        settings = replace(settings, seed=seed)
    labelled = training_part(settings, load_for_recipe(settings, data, metadata))
    output.mkdir(parents=True, exist_ok=True)
    click.echo(f"Training {settings.name} on {labelled.size:,} objects.", err=True)
    model = fit(settings, labelled)
    save_model(model, output)
    click.echo(f"Wrote {model.label} to {output}.", err=True)


@click.command()
@click.argument("model")
@_DATA
@_METADATA
@click.option("--output", required=True, type=_FOLDER, help="The folder to write the report to.")
def evaluate(model: str, data: Path, metadata: Path | None, output: Path) -> None:
    """Judge a model on labelled objects that it was not trained on."""
    from broker.scoring.bundle import load_model
    from training.report import evaluation
    from training.selection import load_for_model

    loaded = load_model(model)
    evaluation.evaluate(loaded, load_for_model(loaded, data, metadata), output)
