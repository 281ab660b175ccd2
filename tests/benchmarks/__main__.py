"""Runs benchmarks one after the other, each in a process of its own."""

import argparse
import subprocess
import sys

HEADLINES = ("pipeline", "trees", "startup", "stream")
OTHERS = (
    "decode",
    "brokers",
    "lengths",
    "files",
    "training",
    "statistics",
    "scoring",
    "explain",
    "catalogues",
    "hosts",
    "rubin",
    "monitor",
    "archive",
    "journal",
    "scale",
    "faults",
)

parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=f"by default {', '.join(HEADLINES)}; also {', '.join(OTHERS)}")
names = parser.parse_args().names or HEADLINES
if unknown := set(names) - {*HEADLINES, *OTHERS}:
    parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")

failed = []
for name in names:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
