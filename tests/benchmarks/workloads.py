"""Real inputs for the benchmarks, from the folder in SNBROKER_DATA."""

import io
import json
import os
import sys
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import fastavro
import numpy as np

from broker.alerts import Decoder
from broker.files import read_light_curves
from broker.files.packets import read_packets
from broker.scoring.bundle import MANIFEST, find_bundle
from broker.surveys import DES, LSST
from tests.alerts import made, reshaped

DATA = Path(os.environ.get("SNBROKER_DATA") or sys.exit("Set SNBROKER_DATA to the folder of data sets."))
RUBIN_SCHEMAS = DATA / "rubin_alerts/schemas"
FINK_ZTF = DATA / "broker_downloads/fink_ztf.avro"
VISITS, RETURN_DAYS = 4, 31
SPCC = DATA / "spcc/SIMGEN_PUBLIC_DES.tar.gz"
PLASTICC = DATA / "plasticc/plasticc_train_lightcurves.csv.gz"
PLASTICC_METADATA = DATA / "plasticc/plasticc_train_metadata.csv.gz"


def scoring_everything(name, folder):
    """A copy of a shipped bundle that also scores curves without a detection, as the baseline does."""
    bundle = folder / name
    bundle.mkdir(exist_ok=True)
    for file in find_bundle(name).iterdir():
        (bundle / file.name).write_bytes(file.read_bytes())
    (bundle / MANIFEST).write_text(
        json.dumps(json.loads((bundle / MANIFEST).read_text()) | {"min_detections": 0})
    )
    return bundle


def _later(alert, visit):
    """The same packet a month later for each visit, so that its object's history grows."""

    def moved(row):
        return row | {
            "jd": row["jd"] + RETURN_DAYS * visit,
            "candid": row.get("candid") and row["candid"] + visit,
        }

    histories = {
        key: list(map(moved, alert[key])) for key in ("prv_candidates", "fp_hists") if alert.get(key)
    }
    return alert | histories | {"candid": alert["candid"] + visit, "candidate": moved(alert["candidate"])}


def _returning(files, encode, count):
    """Each real alert under many ids. All objects come once, and then all return, `VISITS` times in all."""
    alerts = []
    for file in files:
        with file.open("rb") as stream:
            reader = fastavro.reader(stream)
            alerts += [(reader.writer_schema, alert) for alert in reader]
    messages, objects = [], -(-count // VISITS)
    for visit in range(VISITS):
        encoded = [
            (encode(schema, _later(alert, visit)), alert["objectId"].encode()) for schema, alert in alerts
        ]
        for number, (message, key) in enumerate(islice(cycle(encoded), objects)):
            messages.append(message.replace(key, b"ZTF%0*d" % (len(key) - 3, number)))
    return messages[:count]


def ztf_packets(count):
    """Packets as ZTF sends them, with their images."""
    return _returning(sorted((DATA / "ztf_alerts/wire").iterdir()), made.container, count)


def fink_messages(count):
    """Real ZTF alerts of Fink: the values, and the keys that hold their schema."""
    with FINK_ZTF.open("rb") as stream:
        key = fastavro.reader(stream).metadata["avro.schema"].encode()
    return _returning([FINK_ZTF], made.bare, count), [key] * count


def babamul_messages(count):
    """Real ZTF packets in Babamul's form, of which no real bytes are public. They have no keys."""

    def encode(_, alert):
        history = [
            {key: value for key, value in row.items() if value is not None}
            for row in alert["prv_candidates"] or ()
            if row["magpsf"] or row["diffmaglim"] > 0
        ]
        return reshaped.as_babamul("ztf", [alert | {"prv_candidates": history, "fp_hists": None}])[0]

    return _returning(sorted((DATA / "ztf_alerts/wire").iterdir()), encode, count), None


def rubin_packets(count, source):
    """Each of another object. A packet brings its whole history."""

    def avro_long(number):
        encoded = io.BytesIO()
        fastavro.schemaless_writer(encoded, "long", number)
        return encoded.getvalue()

    def renamed(key, n):
        return avro_long(int(key)), avro_long(int(key) ^ (n + 1) << 24)

    payloads = list(read_packets([DATA / "rubin_alerts" / source]))
    alerts = Decoder("rubin", LSST, None, False, RUBIN_SCHEMAS).decode(payloads).alerts
    named = [
        (payloads[m], key)
        for m, key in zip(alerts.heads["message"], alerts.object_ids.tolist(), strict=True)
        if key
    ]
    return [payload.replace(*renamed(key, n)) for n, (payload, key) in enumerate(islice(cycle(named), count))]


@cache
def spcc_curves():
    return read_light_curves([SPCC], DES, facts=False)


@cache
def plasticc_curves():
    return read_light_curves([PLASTICC], LSST, PLASTICC_METADATA, facts=False)


def sample_epochs(curves, n_objects):
    """Every epoch of some objects drawn at random, in time order."""
    chosen = np.sort(np.random.default_rng(0).choice(curves.size, n_objects, replace=False))
    alerts = curves.take(chosen).epoch_alerts()
    return alerts.take(np.argsort(alerts.heads["mjd"], kind="stable"))
