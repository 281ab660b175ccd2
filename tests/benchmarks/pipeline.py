"""snbroker beside the baseline, away from Kafka: python -m tests.benchmarks.pipeline [packets] [epochs]"""

import sys
import tempfile
from pathlib import Path

from broker import Pipeline
from broker.alerts.native import encode_native
from broker.curves import CurveStore
from broker.scoring.bundle import load_model
from tests.benchmarks import workloads
from tests.benchmarks.baseline import Baseline
from tests.benchmarks.timing import best_cpu_seconds, command_seconds, print_ratio

BATCH = 1000


def in_batches(work, items, size):
    done = sum(len(work(items[start : start + size])) for start in range(0, len(items), size))
    assert done == len(items), f"only {done} of {len(items)} were scored"


def race(work, pipeline, baseline, payloads, size, their_payloads=None):
    """The baseline may get a smaller workload of the same kind, to keep the run short."""

    def theirs():
        baseline.forget()
        in_batches(baseline.process, their_payloads, size)

    def ours():
        pipeline.store = CurveStore()
        in_batches(pipeline.process, payloads, size)

    their_payloads = their_payloads or payloads
    pipeline.warm_up()
    their_seconds, our_seconds = best_cpu_seconds(theirs, ours)
    print_ratio(work, their_seconds / len(their_payloads), our_seconds / len(payloads))


def packets(folder):
    pipeline = Pipeline(workloads.scoring_everything("ztf", folder), "ztf", cuts=False)
    baseline, (few, many) = Baseline("ztf", "gr", 9), map(workloads.ztf_packets, (1356, 6 * 1356))
    race("Pipeline.process, ZTF packets", pipeline, baseline, many, BATCH, few)
    race("Pipeline.process, one ZTF packet a call", pipeline, baseline, few, 1)

    schemas, baseline = workloads.RUBIN_SCHEMAS, Baseline("rubin", "ugrizy", 10, workloads.RUBIN_SCHEMAS)
    for work, source, share in [
        ("short history", "wire", 1),
        ("long history", "containers/fink_2026-03.avro", 20),
    ]:
        payloads = workloads.rubin_packets(BATCH, source)
        for name in ("rubin", "plasticc")[: 1 + (share > 1)]:
            pipeline = Pipeline(workloads.scoring_everything(name, folder), "rubin", False, schemas)
            race(
                f"Pipeline.process, Rubin packets ({work}), {name}",
                pipeline,
                baseline,
                payloads,
                BATCH,
                payloads[: BATCH // share],
            )


def baseline_epoch_seconds(alerts, survey, n_classes):
    """With no reading or decoding."""
    points = alerts.curves.points[["mjd", "flux", "flux_err", "band"]].tolist()
    epochs = [
        (key, number, mjd, {survey.bands[band]: [(mjd, flux, error)]})
        for number, (key, (mjd, flux, error, band)) in enumerate(
            zip(alerts.object_ids.tolist(), points, strict=True)
        )
    ]
    baseline = Baseline("native", survey.bands, n_classes)

    def run():
        baseline.forget()
        in_batches(baseline.score, epochs, BATCH)

    return best_cpu_seconds(run, rounds=2)[0] / len(epochs)


def epochs(folder):
    spcc, plasticc = [workloads.SPCC], [workloads.PLASTICC, "--metadata", workloads.PLASTICC_METADATA]
    for name, n_classes, inputs, curves in [
        ("spcc", 2, spcc, workloads.spcc_curves()),
        ("spcc-compact", 2, spcc, workloads.spcc_curves()),
        ("plasticc", 14, plasticc, workloads.plasticc_curves()),
    ]:
        bundle = workloads.scoring_everything(name, folder)
        survey, sample = load_model(bundle).survey, workloads.sample_epochs(curves, 300)
        theirs, pipeline = baseline_epoch_seconds(sample, survey, n_classes), Pipeline(bundle)
        pipeline.warm_up()
        output = folder / "epochs.parquet"
        _, ours = command_seconds("classify", *inputs, "--model", bundle, "--every-epoch", "--output", output)
        print_ratio(
            f"classify --every-epoch, whole command, {name}", theirs, ours / len(curves.curves.points)
        )
        baseline, payloads = Baseline("native", survey.bands, n_classes), encode_native(sample, survey)
        race(f"Pipeline.process, epochs as Avro, {name}", pipeline, baseline, payloads, BATCH)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for part in (packets, epochs):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(folder))


if __name__ == "__main__":
    main()
