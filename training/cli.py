"""The `train`, `evaluate` and `protocol` commands."""

import logging
import math
from datetime import datetime
from pathlib import Path

import click

from broker.errors import InputError

_EXISTING, _FOLDER = click.Path(exists=True, path_type=Path), click.Path(file_okay=False, path_type=Path)
_DATA = click.option(
    "--data", required=True, type=_EXISTING, help="Labelled light curves: a file, folder or archive."
)
_METADATA = click.option("--metadata", type=_EXISTING, help="A table with each object's label and redshift.")


@click.command()
@click.argument("recipe")
@_DATA
@_METADATA
@click.option("--output", required=True, type=_FOLDER, help="The folder to write the model to.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), help="Replaces the recipe's seed.")
def train(recipe: str, data: Path, metadata: Path | None, output: Path, seed: int | None) -> None:
    """Train a model.

    RECIPE is a YAML file, or the name of a shipped model.
    """
    from msgspec.structs import replace

    from broker.scoring.bundle import save_model
    from training.fit.model import fit
    from training.recipe import load_recipe
    from training.selection import load_for_recipe, training_part

    settings = load_recipe(recipe)
    if seed is not None:
        settings = replace(settings, seed=seed)
    labelled = training_part(settings, load_for_recipe(settings, data, metadata))
    output.mkdir(parents=True, exist_ok=True)  # fails now rather than after the training
    counts = ", ".join(
        f"{count:,} {name}" for name, count in zip(labelled.classes, labelled.counts, strict=True)
    )
    click.echo(f"Training {settings.name} on {counts}.", err=True)
    logging.getLogger("training").setLevel(logging.DEBUG)  # the steps of one fit
    model = fit(settings, labelled)
    save_model(model, output)
    click.echo(f"Wrote {model.label} to {output}.", err=True)


@click.command()
@click.argument("model")
@_DATA
@_METADATA
@click.option("--output", required=True, type=_FOLDER, help="The folder to write the report to.")
@click.option(
    "--folds",
    type=click.IntRange(2, 20),
    help="Cross-validate instead: train the model's recipe this many times, and judge every object.",
)
@click.option(
    "--split-at",
    type=click.DateTime(["%Y-%m-%d"]),
    help="Instead, train the model's recipe on what peaks before this date, and judge the rest.",
)
def evaluate(
    model: str, data: Path, metadata: Path | None, output: Path, folds: int | None, split_at: datetime | None
) -> None:
    """Judge a model on labelled objects that it was not trained on.

    MODEL is a shipped model or a bundle's folder. Writes evaluation.json, report.html and a model card.
    """
    from broker.portal.dates import mjd_of
    from broker.scoring.bundle import load_model, save_model
    from training.evaluate.answers import answer
    from training.evaluate.crossvalidation import VARIABLES_JUDGED, answer_by_folds, split_in_time
    from training.report import evaluation
    from training.selection import judges, load_for_model, load_for_recipe, recipe_of

    if folds and split_at:
        raise InputError("Give --folds or --split-at, not both")
    loaded = load_model(model)
    if not (folds or split_at):
        evaluation.evaluate(loaded, load_for_model(loaded, data, metadata), output)
        return
    if not loaded.manifest.recipe:
        raise InputError(f"Model {model} has no recipe, so it cannot be cross-validated")
    recipe = recipe_of(loaded)
    labelled = load_for_recipe(recipe, data, metadata).regroup(loaded.classes)
    output.mkdir(parents=True, exist_ok=True)
    if split_at:
        earlier, judged = split_in_time(recipe, labelled, mjd_of(split_at))
        save_model(earlier, output / "model")
        answers = answer(earlier, judged.curves)
        method = (
            f"The model's recipe was trained on the objects that peak before {split_at:%Y-%m-%d}, and "
            f"judged on {judged.size:,} others: those that peak later"
            + (f", and {VARIABLES_JUDGED:.0%} of the variables." if recipe.variables else ".")
        )
    else:
        judged = labelled.take(judges(recipe, labelled))
        answers = answer_by_folds(recipe, labelled, folds or 0)
        method = (
            f"{folds}-fold cross-validation of the model's recipe on {judged.size:,} objects: "
            "each is judged by a model that was trained without it."
        )
    evaluation.write_reports(loaded, judged, answers, output, method)


@click.command()
@click.argument("name", type=click.Choice(["spcc-half", "spcc-random", "spcc-spectroscopic", "novelty"]))
@click.option(
    "--data", required=True, type=_EXISTING, help="SPCC, or for novelty PLAsTiCC; or a folder with both."
)
@click.option(
    "--effort",
    type=click.FloatRange(0.01, 10),
    default=1.0,
    help="Scales the number of training curves. The published figures are for 1.",
)
def protocol(name: str, data: Path, effort: float) -> None:
    """Train and judge by a benchmark's own split, and print the figures with 95% intervals."""
    from training.evaluate.protocols import PROTOCOLS

    for title, (value, low, high) in PROTOCOLS[name](data, effort).items():
        click.echo(f"{title}: {value:.4f}" + ("" if math.isnan(low) else f" ({low:.4f} to {high:.4f})"))
