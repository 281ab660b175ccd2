"""snbroker beside the baseline, away from Kafka."""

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


def race(work, pipeline, baseline, payloads, size, baseline_share=4):
    """The baseline gets only a share of packets that are each of another object, to keep the run short."""

    def theirs():
        baseline.forget()
        in_batches(baseline.process, payloads[:count], size)

    def ours():
        pipeline.store = CurveStore()
        in_batches(pipeline.process, payloads, size)

    count = len(payloads) // baseline_share
    pipeline.warm_up()
    their_seconds, our_seconds = best_cpu_seconds(theirs, ours)
    print_ratio(work, their_seconds / count, our_seconds / len(payloads))


def packets(folder):
    pipeline = Pipeline(workloads.scoring_everything("ztf", folder), "ztf", cuts=False)
    baseline, payloads = Baseline("ztf", "gr"), workloads.ztf_packets(4 * BATCH)
    race("Pipeline.process, ZTF packets", pipeline, baseline, payloads, BATCH)
    race("Pipeline.process, one ZTF packet a call", pipeline, baseline, payloads[:BATCH], 1, 1)

    schemas = workloads.RUBIN_SCHEMAS
    pipeline = Pipeline(workloads.scoring_everything("plasticc", folder), "rubin", False, schemas)
    baseline = Baseline("rubin", "ugrizy", 14, schemas)
    for work, source in [("framed, short history", "wire"), ("long history", "containers/fink_2026-03.avro")]:
        payloads = workloads.rubin_packets(2 * BATCH, source)
        race(f"Pipeline.process, Rubin packets ({work})", pipeline, baseline, payloads, BATCH)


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
        race(f"Pipeline.process, epochs as Avro, {name}", pipeline, baseline, payloads, BATCH, 1)


def main():
    with tempfile.TemporaryDirectory() as folder:
        packets(Path(folder))
        epochs(Path(folder))


if __name__ == "__main__":
    main()
