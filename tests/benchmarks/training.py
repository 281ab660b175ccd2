"""`train` and `evaluate` on a user's table: real ZTF supernovae, and ten copies of them under new ids."""

import tempfile
from pathlib import Path

import polars as pl

from tests.benchmarks.timing import command_seconds
from tests.benchmarks.workloads import DATA

RECIPE = "name: mine\nsurvey: ztf\nclasses: [Ia, II, Ibc]\naugment: {{curves: {curves}}}\n"
CURVES = 10_000


def write_table(path, parity, scale):
    labels = pl.read_csv(DATA / "ztf_bts/labels.csv", infer_schema=False).gather_every(2, parity)
    table = pl.read_csv(DATA / "ztf_bts/photometry.csv.gz").join(labels["object_id", "class"], on="object_id")
    pl.concat(table.with_columns(pl.col("object_id") + f"-{copy}") for copy in range(scale)).write_csv(path)


def main():
    with tempfile.TemporaryDirectory() as name:
        recipe, train, test, model, report = (
            Path(name, f) for f in ("r.yaml", "a.csv", "b.csv", "model", "report")
        )
        for scale in (1, 10):
            recipe.write_text(RECIPE.format(curves=CURVES * scale))
            write_table(train, 0, scale)
            write_table(test, 1, scale)
            for arguments in (
                ["train", recipe, "--data", train, "--output", model],
                ["evaluate", model, "--data", test, "--output", report],
            ):
                wall, cpu = command_seconds(*arguments)
                print(f"{arguments[0]:10} {scale:2}x {wall:7.1f} s wall {cpu:7.1f} s CPU", flush=True)


if __name__ == "__main__":
    main()
