"""How long a user waits before anything happens."""

import tempfile
from pathlib import Path

from tests.benchmarks.timing import command_seconds
from tests.benchmarks.workloads import DATA

TABLE = "object_id,mjd,band,flux,flux_err\na,56200,g,80,4\na,56205,r,120,5\n"
ZTF_TABLE = "object_id,mjd,band,mag,magerr\na,59200,g,19,0.1\na,59205,r,18.5,0.1\n"


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "curve.csv").write_text(TABLE)
        classify = ["classify", folder / "curve.csv", "--model", "spcc", "--output", folder / "out.csv"]
        (folder / "ztf.csv").write_text(ZTF_TABLE)
        ztf = ["--model", "ztf", "--output", folder / "out.csv"]
        for work, arguments, cache, rounds in [
            ("--help", ["--help"], "files", 5),
            ("A small classify, the first run ever", classify, "files", 1),
            ("A small classify, kernels cached", classify, "files", 3),
            ("The first run ever with the ztf model", ["classify", folder / "ztf.csv", *ztf], "ztf", 1),
            ("The first run ever on ZTF packets", ["classify", DATA / "ztf_alerts/wire", *ztf], "packets", 1),
            ("demo --exit, the first run ever", ["demo", "--exit"], "stream", 1),
        ]:
            environment = {"NUMBA_CACHE_DIR": str(folder / cache)}
            wall, cpu = min(command_seconds(*arguments, environment=environment) for _ in range(rounds))
            print(f"{work:58} {wall:6.2f} s wall {cpu:6.2f} s CPU", flush=True)


if __name__ == "__main__":
    main()
