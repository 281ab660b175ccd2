"""Matching to a catalogue of 20 million rows, each with a redshift and an id of 19 digits."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from broker.catalogues.matching import LiveCatalogue
from broker.catalogues.settings import Catalogue
from broker.core.context import unknown_context
from tests.benchmarks.timing import best_cpu_seconds

ROWS, ALERTS, BATCH = 20_000_000, 200_000, 1024


def positions(rng, count):
    return rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))


def write(file):
    rng = np.random.default_rng(0)
    ra, dec = positions(rng, ROWS)
    ids, redshifts = rng.integers(2**62, 2**63, ROWS), rng.uniform(0.01, 1, ROWS)
    pl.DataFrame({"id": ids, "ra": ra, "dec": dec, "z": redshifts}).write_parquet(file, compression="lz4")
    np.save(f"{file}.npy", [ra[:: ROWS // ALERTS], dec[:: ROWS // ALERTS]])


def megabytes(kind):
    return int(Path("/proc/self/status").read_text().partition(f"{kind}:")[2].split()[0]) / 1000


def peak_megabytes():
    """Of the whole process, with the mapped pages of the cache that it has touched."""
    return megabytes("VmHWM")


def match(file, reloads=False):
    began = time.perf_counter()
    catalogue = LiveCatalogue(Catalogue("large", file, 30, redshift="z"))
    print(f"Start: {time.perf_counter() - began:.2f} s, {peak_megabytes():.0f} MB at most")
    for name, place in [
        ("anywhere", positions(np.random.default_rng(1), ALERTS)),
        ("on rows", np.load(f"{file}.npy")),
    ]:
        context = unknown_context(ALERTS)
        context["ra"], context["dec"] = place

        def run(size=BATCH, count=ALERTS, context=context):
            context["redshift"] = np.nan
            for start in range(0, count, size):
                catalogue.match(context[start : start + size])

        batched, single = best_cpu_seconds(run, lambda run=run: run(1, 1000))
        print(
            f"  Alerts {name}: {batched / ALERTS * 1e6:.2f} µs each, or {single * 1e3:.0f} µs one at a time"
        )
    print(f"  {peak_megabytes():.0f} MB at most")
    if reloads:
        Path(file).touch()
        index, own = catalogue._index, 0
        while catalogue._index is index:
            own = max(own, megabytes("RssAnon"))
            time.sleep(0.05)
        print(f"Taking up a new file: {peak_megabytes():.0f} MB at most, {own:.0f} MB without mapped files")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for step in ("write", "match", "reload"):
            command = [sys.executable, "-m", __spec__.name, step, f"{folder}/large.parquet"]
            subprocess.run(command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": folder})


if __name__ == "__main__":
    steps = {"write": write, "match": match, "reload": lambda file: match(file, reloads=True)}
    steps[sys.argv[1]](sys.argv[2]) if sys.argv[1:] else main()
