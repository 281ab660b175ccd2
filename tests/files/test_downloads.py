"""One light curve in the layout of each service."""

import json

import numpy as np
import polars as pl
import pytest

from broker import Pipeline, classify
from broker.errors import InputError
from broker.surveys import LSST, ZTF
from tests.alerts.made import ztf_packet
from tests.files.samples import kinds_of, read_table, read_text

NAME = "ZTF26aaaaaaa"
CLEAN = pl.DataFrame(
    {
        "mjd": [61000.25, 61002.25, 61003.25, 61006.25],
        "band": ["r", "g", "r", "g"],
        "mag": [None, 20.3, 19.5, 18.9],
        "magerr": [None, 0.3, 0.1, 0.05],
        "diffmaglim": 20.5,
    }
)
MJD, BAND, MAG, ERROR, LIMIT = map(pl.col, CLEAN.columns)
JD, FID, NUMBER = MJD + 2400000.5, BAND.replace_strict({"g": 1, "r": 2}), pl.int_range(pl.len()) + 900
PACKET = {
    "fid": FID,
    "magpsf": MAG,
    "sigmapsf": ERROR,
    "diffmaglim": LIMIT,
    "candid": pl.when(MAG > 0).then(NUMBER),
}
TAG = pl.when(MAG > 0).then(pl.lit("valid")).otherwise(pl.lit("upperlim"))
FINK = (
    CLEAN.select(objectId=pl.lit(NAME), jd=JD, **PACKET)
    .rename("i:{}".format)
    .with_columns(CLEAN.select(TAG.alias("d:tag")))
)
LASAIR = CLEAN.select(jd=JD, **PACKET | {"magpsf": MAG.fill_null(LIMIT)})
ALERCE = CLEAN.select(MJD, **PACKET)
SKYPORTAL = CLEAN.select(
    MJD, MAG, ERROR, id=NUMBER, limiting_mag=LIMIT, filter="ztf" + BAND,
    instrument_name=pl.lit("ZTF"), magsys=pl.lit("ab")
)  # fmt: skip
ANTARES = CLEAN.select(
    time=pl.lit("2026-01-01 05:02:24"), ant_mjd=MJD, ant_survey=1 + MAG.is_null(),
    ant_passband=BAND.replace("r", "R"), ant_mag=MAG, ant_magerr=ERROR, ant_maglim=LIMIT,
)  # fmt: skip
TNS = CLEAN.select(
    MAG.alias("Mag. / Flux"), LIMIT.alias("Lim. Mag./Flux"), pl.lit("P48_ZTF-Cam").alias("Tel / Inst"),
    ID=NUMBER, JD=JD, Err=ERROR, Units=pl.lit("ABMag"), Filter=BAND + "-ZTF",
)  # fmt: skip
TNS_API = CLEAN.select(
    jd=JD, flux=MAG, fluxerr=ERROR, limflux=LIMIT, flux_unit=pl.struct(id=1, name=pl.lit("ABMag")),
    filters=pl.struct(id=FID, name=BAND), telescope=pl.struct(id=1, name=pl.lit("P48")),
).to_dicts()  # fmt: skip
TNS_API.append(TNS_API[-1] | {"jd": 2461010.5, "telescope": {"id": 2, "name": "PS1"}})
CLASSIFIED = {"redshift": 0.05, "object_type": {"name": "SN Ia", "id": 3}}
REPLIES = {
    "Fink": FINK.to_dicts(),
    "Lasair": {"objectId": NAME, "candidates": LASAIR.to_dicts(), "forcedphot": [], "TNS": {"z": 0.05}},
    "ALeRCE": {
        "detections": ALERCE.drop_nulls().with_columns(oid=pl.lit(NAME)).to_dicts(),
        "non_detections": ALERCE[0].select("mjd", "fid", "diffmaglim").to_dicts(),
    },
    "SkyPortal": {"status": "success", "data": SKYPORTAL.with_columns(obj_id=pl.lit(NAME)).to_dicts()},
    "SkyPortal's source": {
        "data": {"id": NAME, "redshift": 0.05, "classifications": [], "photometry": SKYPORTAL.to_dicts()}
    },
    "TNS": {"id_code": 200, "data": {"objname": NAME, "photometry": TNS_API, **CLASSIFIED}},
}
EXPORTS = {
    "Fink": FINK.write_csv(),
    "SkyPortal": SKYPORTAL.write_csv(quote_style="always"),
    "ANTARES": ANTARES.write_csv(),
    "ANTARES with Rubin": pl.concat(
        [
            ANTARES,
            ANTARES[1:3].with_columns(ant_survey=4, ant_passband=pl.Series(["g", "y"]), ant_mjd=61020.0),
        ],
        how="vertical_relaxed",
    ).write_csv(),
    "TNS": TNS.write_csv(separator="\t"),
}


def assert_clean(light_curves):
    names = ["mjd", "flux", "flux_err", "band", "kind"]
    assert light_curves.object_ids.tolist() == [NAME.encode()] and kinds_of(light_curves) == "lddd"
    assert light_curves.curves.points[names].tolist() == read_table(CLEAN, ZTF).curves.points[names].tolist()
    assert np.isnan(light_curves.curves.context["redshift"]).all()


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_replies_in_a_file_and_in_memory(tmp_path, reply):
    assert_clean(read_text(tmp_path, json.dumps(reply), ZTF, "reply.json", real_sky=True))
    assert_clean(read_table(reply, ZTF, real_sky=True))


@pytest.mark.parametrize("service", ["Lasair", "ALeRCE"])
def test_a_pipeline_takes_a_whole_curve_as_one_alert(service):
    reply, pipeline = REPLIES[service], Pipeline("ztf", "ztf")
    payloads = [
        reply,
        ztf_packet("ZTF26bbbbbbb"),
        reply,
        {"objectId": NAME, "candidates": []},
        {"detections": 1},
    ]
    first, second = map(json.loads, pipeline.process(iter(payloads)))
    assert [first["object_id"], second["object_id"]] == [NAME, "ZTF26bbbbbbb"]
    assert first["probabilities"]["Ia"] == classify(reply, "ztf")["p_Ia"][0] and first["mjd"] == 61006.25
    assert pipeline.outcomes == {"classified": 2, "duplicate": 1, "unreadable": 2}


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_exports(tmp_path, text):
    assert_clean(read_text(tmp_path, text, ZTF, f"{NAME}.txt", real_sky=True))


def test_a_flux_among_the_magnitudes_of_tns_is_refused(tmp_path):
    with pytest.raises(InputError, match="Units 'mJy' is not AB"):
        read_text(tmp_path, EXPORTS["TNS"].replace("ABMag", "mJy", 2), ZTF)


@pytest.mark.parametrize("with_names", [False, True])
def test_alerces_rubin_tables(with_names):
    table = pl.DataFrame({"oid": 7, "measurement_id": [1, 2], "mjd": [61000.0, 61001.0], "band": [6, 1]})
    table = table.with_columns(psfFlux=90.0, psfFluxErr=10.0, reliability=0.9)
    light_curves = read_table(
        table.with_columns(band_name=pl.Series(["u", "g"])) if with_names else table, LSST
    )
    points = light_curves.curves.points
    assert points["band"].tolist() == [0, 1] and kinds_of(light_curves) == "dd"
    assert (61000 - points["mjd"][0]) * 86400 == pytest.approx(37, abs=0.01)
    download = {"detections": table[:1].to_dicts(), "photometry": table[1:].drop("reliability").to_dicts()}
    assert kinds_of(read_table(download, LSST)) == "df"


def test_real_rubin_alerts_as_a_flat_table_give_their_last_records(data):
    alerts = pl.read_parquet(data / "broker_downloads/fink_rubin.parquet")
    parts = [alerts.select(name).explode(name) for name in ("prvDiaSources", "prvDiaForcedSources")]
    parts = [part.drop_nulls().unnest(part.columns) for part in (alerts.select("diaSource"), *parts)]
    flat = pl.concat(parts, how="diagonal_relaxed")
    records = classify(alerts, "plasticc").drop_nulls("object_id")
    whole = records.filter((pl.col("status") == "classified").all().over("object_id"))
    last = whole.group_by("object_id").last().sort("object_id")
    last = last.filter(pl.col("redshift").is_null())  # Fink's matches are not in the table
    from_table = classify(flat, "plasticc").join(last, "object_id", "semi").sort("object_id")
    columns = ["object_id", "class", "n_points", "n_detections", "last_mjd", "age_days", "ra", "dec"]
    assert last.height > 20 and from_table.select(columns).rows() == last.select(columns).rows()
    assert from_table.select("^p_.*$").equals(last.select("^p_.*$"))
