"""The brokers' forms against reading them into Python objects: `python -m tests.benchmarks.brokers`.

Ours goes on to alerts with the cuts applied. Memory is the peak of `snbroker classify` on one row group.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from broker.offline import sort_inputs
from broker.offline.alerts import decode_inputs
from tests.alerts.made import bare, decoder
from tests.benchmarks.timing import best_cpu_seconds, print_ratio

STREAMS = {"ztf": "broker_downloads/fink_ztf.avro", "rubin": "rubin_alerts/containers/fink_2026-03.avro"}
PARQUET_COPIES = {"ztf": 100, "rubin": 4}
MODELS = {"ztf": "ztf", "rubin": "rubin"}
# A child's own peak. `ru_maxrss` would begin at that of this process.
MEASURED_COMMAND = """
import atexit, re
from broker.cli import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""


def stream(format, path):
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        values = [bare(reader.writer_schema, alert) for alert in reader]
    schema, fink = fastavro.parse_schema(reader.writer_schema), decoder(format, broker="fink")
    batch = [bytes(bytearray(value)) for _ in range(30) for value in values]
    keys = [reader.metadata["avro.schema"].encode() for _ in batch]
    assert fink.decode(batch, keys=keys).alerts.size == len(batch)
    theirs, ours = best_cpu_seconds(
        lambda: [fastavro.schemaless_reader(io.BytesIO(value), schema) for value in values],
        lambda: fink.decode(batch, keys=keys),
    )
    print_ratio(f"Fink's stream, {format}: fastavro", theirs / len(values), ours / len(batch))


def write_copies(table, copies, path):
    """Without dictionaries, which would make the copies cost nothing."""
    pq.write_table(pa.concat_tables([table] * copies), path, use_dictionary=False, row_group_size=10**7)
    return path


def parquet(format, path):
    ours, size = decoder(format), pq.read_metadata(path).num_rows

    def read():
        assert sum(part.alerts.size for part in decode_inputs(ours.decode, sort_inputs([path]), None)) == size

    read()
    theirs, seconds = best_cpu_seconds(lambda: pq.read_table(path).to_pylist(), read, rounds=2)
    print_ratio(f"Parquet, {format}, {size} alerts: pyarrow", theirs / size, seconds / size)


def lasair(path):
    with tarfile.open(path) as tar:
        messages = [tar.extractfile(member).read() for member in tar if member.isfile()]
    ours = decoder("rubin", broker="lasair")
    assert ours.decode(messages).alerts.size == len(messages)
    theirs, seconds = best_cpu_seconds(lambda: list(map(json.loads, messages)), lambda: ours.decode(messages))
    print_ratio("Lasair's objects: json.loads", theirs / len(messages), seconds / len(messages))


def peak_megabytes(format, path):
    arguments = ["classify", path, "--model", MODELS[format], "--output", path.with_suffix(".csv")]
    done = subprocess.run(
        [sys.executable, "-c", MEASURED_COMMAND, *arguments], check=True, capture_output=True
    )
    return int(done.stdout) // 1024


def main():
    data = Path(os.environ["SNBROKER_DATA"])
    print(f"{'CPU time an alert':58} {'theirs':>12} {'ours':>12}")
    lasair(data / "broker_downloads/lasair_rubin_objects.tar.gz")
    with TemporaryDirectory() as folder:
        for format, copies in PARQUET_COPIES.items():
            stream(format, data / STREAMS[format])
            source = data / f"broker_downloads/fink_{format}.parquet"
            table = pq.read_table(source)
            small = write_copies(table, copies, Path(folder, "small.parquet"))
            large = write_copies(table, 10 * copies, Path(folder, "large.parquet"))
            parquet(format, source)
            parquet(format, small)
            peak_megabytes(format, small)  # compiles
            for path in (small, large):
                print(f"  {path.stat().st_size >> 20} MB file: peak {peak_megabytes(format, path)} MB")


if __name__ == "__main__":
    main()
