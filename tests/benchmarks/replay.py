"""The `replay` command on PLAsTiCC's training set, and on ten copies of it under new ids."""

import polars as pl

from tests.benchmarks import workloads
from tests.benchmarks.cluster import bench
from tests.benchmarks.files import ID_STEP
from tests.benchmarks.timing import command_seconds


def main():
    rows = pl.read_csv(workloads.PLASTICC)
    with bench() as on:
        for scale in (1, 10):
            path = on.folder / "curves.csv"
            pl.concat(rows.with_columns(pl.col("object_id") + n * ID_STEP) for n in range(scale)).write_csv(
                path
            )
            with on.deployment("plasticc") as deployment:
                wall, cpu = command_seconds("replay", path, "--config", deployment.path)
            print(f"replay {scale:2}x {wall:7.1f} s wall {cpu:7.1f} s CPU", flush=True)


if __name__ == "__main__":
    main()
