"""`snbroker models`."""

import click


@click.command()
@click.argument("name", required=False)
def models(name: str | None) -> None:
    """List the shipped models, or describe one.

    NAME is a shipped model or a bundle's folder.
    """
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.table import Table

    from broker.scoring.bundle import find_bundle, load_model, read_manifest, shipped_models

    console = Console(markup=False, highlight=False)
    if name is None:
        table = Table("Name", "Survey", "Features", "Classes", box=None)
        for shipped in shipped_models():
            manifest = read_manifest(find_bundle(shipped))
            survey = f"{manifest.survey.name} {' '.join(manifest.bands)}"
            table.add_row(shipped, survey, manifest.feature_set, ", ".join(manifest.classes))
        console.print(table)
        return

    model, folder = load_model(name), find_bundle(name)
    manifest = model.manifest
    priors = zip(manifest.classes, manifest.prior, strict=True)
    facts = Table.grid(padding=(0, 2))
    facts.add_row("Model", model.label)
    facts.add_row("Folder", str(folder))
    facts.add_row("Survey", f"{manifest.survey.name}, bands {' '.join(manifest.bands)}")
    facts.add_row("Points", f"{', '.join(manifest.kinds)}; needs {manifest.min_detections} detection(s)")
    facts.add_row(
        "Features", f"{len(manifest.features)} of {manifest.feature_set} v{manifest.feature_version}"
    )
    facts.add_row("Trees", str(len(model.trees.outputs)))
    facts.add_row("Prior", ", ".join(f"{name} {share:.3f}" for name, share in priors))
    console.print(facts)
    for card in folder.glob("*.md"):
        console.print(Markdown(card.read_text(encoding="utf-8")))
