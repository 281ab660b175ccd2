import gzip
import shutil

import astropy.units as u
import numpy as np
import polars as pl
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from broker.errors import InputError
from broker.files import read_light_curves, stream_light_curves, table_light_curves
from broker.files.archives import list_files
from broker.files.formats import tables
from broker.files.grouping import external_sort
from broker.surveys import DES, LSST, ZTF
from tests.files.samples import NJY_PER_FLUXCAL, assert_holds, observations, read_text

TABLE = observations()
ROW = st.tuples(
    st.sampled_from(["1", "2", "10", "010", "a", "B"]),
    st.sampled_from([60000.0, 60000.5, 60003.0]),
    st.sampled_from("gr"),
    st.sampled_from([-1.0, 2.0]),
    st.sampled_from([-9.0, 1.0, 2.0]),
)


@given(st.lists(ROW, min_size=1, max_size=40), st.integers(1, 12), st.integers(5, 20))
def test_any_order_and_bucket_size_gives_the_sorted_set_of_valid_points(rows, bucket, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(external_sort, "BUCKET_POINTS", bucket)
        patch.setattr(external_sort, "MEMORY_BYTES", 200)
        patch.setattr(tables, "BLOCK_ROWS", block)
        parts = list(table_light_curves(pl.DataFrame(rows, TABLE.schema, orient="row"), DES))
    found = {
        object_id.decode(): [
            (mjd, "gr"[band], round(error / NJY_PER_FLUXCAL), round(flux / NJY_PER_FLUXCAL))
            for mjd, flux, error, _, band, _ in part.curves.curve(index).tolist()
        ]
        for part in parts
        for index, object_id in enumerate(part.object_ids)
    }
    ids = [name for name in ["1", "2", "010", "10", "B", "a"] if any(row[0] == name for row in rows)]
    assert [name for part in parts for name in part.facts["object_id"]] == ids
    for name in ids:
        assert found[name] == sorted({(t, b, e, f) for owner, t, b, f, e in rows if owner == name and e > 0})


@pytest.mark.parametrize("suffix", ["ecsv", "parquet", "fits"])
def test_units_on_columns_in_files(tmp_path, suffix):
    table = Table(TABLE.to_dict(as_series=False))
    table["flux"] = table["flux"] * NJY_PER_FLUXCAL * u.nJy
    table["flux_err"] = table["flux_err"] * NJY_PER_FLUXCAL / 1e9 * u.Jy
    table["note"] = "two words"
    table.write(tmp_path / f"curves.{suffix}")
    assert_holds(read_light_curves(tmp_path / f"curves.{suffix}", DES), TABLE)


def test_parquet_plain_compressed_and_damaged(tmp_path):
    path = tmp_path / "curves [1].parquet"
    table = TABLE.filter(pl.col("object_id") != "007")
    table.cast({"object_id": pl.UInt64}).write_parquet(path)
    assert_holds(read_light_curves(path, DES), table)
    assert_holds(read_text(tmp_path, gzip.compress(path.read_bytes()), name="packed.parquet"), table)
    with pytest.raises(InputError, match="damaged or cut short"):
        read_text(tmp_path, path.read_bytes()[:-20], name="short.parquet")


def test_metadata_gives_context_and_facts_and_may_lack_objects(tmp_path, caplog):
    metadata = tmp_path / "meta.csv"
    metadata.write_text(
        "object_id,decl,hostgal_photoz,hostgal_photoz_err,true_z,target\n"
        "  12, -5.0, 0.25, 0.5, 0.9, 90\n12, -5.0, 0.5, 0.125, 0.9, 90\n99,1,1,1,1,42\n"
    )
    light_curves = read_text(tmp_path, TABLE.write_csv(), metadata=metadata)
    assert_holds(light_curves, TABLE)
    np.testing.assert_array_equal(light_curves.curves.context["redshift"], [np.nan, 0.5, np.nan])
    np.testing.assert_array_equal(light_curves.curves.context["redshift_err"], [np.nan, 0.125, np.nan])
    assert light_curves.facts["target"].to_list() == [None, 90, None]
    assert "no row for 2 of the 3 objects" in caplog.text


def test_a_folder_with_a_file_for_each_object_and_metadata(tmp_path):
    for index, rows in enumerate(TABLE.with_columns(label=pl.lit("Ia")).partition_by("object_id")):
        rows.write_csv(tmp_path / f"{index}.csv")
    (tmp_path / "labels.csv").write_text("object_id,redshift\n007,0.5\n")
    (tmp_path / "notes.txt").write_text("Each object has a time, a band and a flux.\n")
    light_curves = read_light_curves(tmp_path, DES)
    assert_holds(light_curves, TABLE)
    assert light_curves.curves.context["redshift"][0] == 0.5
    assert light_curves.facts["label"].to_list() == ["Ia"] * 3
    with (tmp_path / "1.csv").open("a") as file:
        file.write("12,60200,g,oops,1,Ia\n")
    with pytest.raises(InputError, match=r"1\.csv, line 14: flux 'oops'"):
        read_light_curves(tmp_path, DES)


def test_inputs_without_light_curves(tmp_path):
    (tmp_path / "meta.csv").write_text("object_id,ra,dec\n1,2,3\n")
    for path, cause in ((tmp_path, "No light curves"), (tmp_path / "absent", "no such file")):
        with pytest.raises(InputError, match=cause):
            read_light_curves(path, DES)


def test_progress_reaches_the_size_of_the_input(tmp_path):
    TABLE.write_csv(path := tmp_path / "curves.csv")
    calls = []
    list(stream_light_curves(path, DES, progress=lambda *call: calls.append(call)))
    assert ("Reading", path.stat().st_size, path.stat().st_size) in calls


def test_an_alert_id_depends_on_its_object_and_point_alone():
    def alert_ids(table):
        (light_curves,) = table_light_curves(table, DES)
        alerts = light_curves.epoch_alerts()
        assert alerts.heads["mjd"].tolist() == alerts.curves.points["mjd"].tolist() == list(table["mjd"])
        return alerts.heads["alert_id"].tolist()

    ids = alert_ids(TABLE)
    assert len(set(ids)) == TABLE.height and min(ids) >= 0
    assert alert_ids(TABLE[3:12]) == ids[3:12]
    for change in ({"object_id": pl.lit("8")}, {"flux": pl.col("flux") + 1}, {"mjd": pl.col("mjd") + 1}):
        assert not set(alert_ids(TABLE[:12].with_columns(**change))) & set(ids)


def test_both_plasticc_layouts_agree_with_polars(data, tmp_path):
    folder = data / "plasticc"
    rows = pl.read_csv(folder / "plasticc_train_lightcurves.csv.gz", n_rows=20_000)
    rows.rename({"detected_bool": "detected"}).write_csv(tmp_path / "training_set.csv")
    expected = rows.sort("object_id", "mjd", "passband").select(
        pl.col("object_id").cast(str), "mjd", "flux", "flux_err",
        band=pl.col("passband").replace_strict(dict(enumerate("ugrizy"))),
    )  # fmt: skip
    zenodo, kaggle = (
        read_light_curves(tmp_path, LSST, folder / name)
        for name in ("plasticc_train_metadata.csv.gz", "kaggle_training_set_metadata.csv.gz")
    )
    assert_holds(zenodo, expected, "ugrizy")
    for name in ("ra", "dec", "redshift", "redshift_err", "mwebv"):
        np.testing.assert_allclose(
            zenodo.curves.context[name], kaggle.curves.context[name], atol=1e-3, equal_nan=False
        )
    assert zenodo.facts["target"].equals(kaggle.facts["target"])


def test_the_ztf_sample_loses_only_its_exact_repeats(data):
    light_curves = read_light_curves(data / "ztf_bts", ZTF)
    assert len(light_curves.curves.points) == pl.read_csv(data / "ztf_bts/photometry.csv.gz").n_unique()
    assert light_curves.size == light_curves.facts["class"].count() == 2150


def test_large_and_small_members_of_an_archive(tmp_path):
    table = observations(["1", "2"], n_points=6000).unique(["object_id", "mjd"], maintain_order=True)
    (folder := tmp_path / "run").mkdir()
    (folder / "a.bin").write_bytes(bytes(600_000))
    table[:-10].write_csv(folder / "b.csv")
    table[-10:].write_parquet(folder / "c.parquet")
    assert_holds(read_light_curves(shutil.make_archive(folder, "gztar", folder), DES), table)


@pytest.mark.parametrize(
    ("name", "serves"),
    [(name, True) for name in ("hosts", "sn_host2", "myHosts", "trainmetadata", "META", "redshifts")]
    + [(name, False) for name in ("ghost_candidates", "hostless", "unlabelled", "metallicity")],
)
def test_only_a_whole_word_makes_a_file_metadata(tmp_path, name, serves):
    TABLE.write_csv(tmp_path / "curves.csv")
    (tmp_path / f"{name}.csv").write_text("object_id,redshift\n007,0.5\n")
    assert (read_light_curves(tmp_path, DES).curves.context["redshift"][0] == 0.5) == serves


def test_a_linked_folder_is_read_once_and_a_loop_is_not_followed(tmp_path):
    for name in ("data/own", "elsewhere", "beside"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "curves.csv").touch()
    links = {"a": "elsewhere", "b": "elsewhere", "latest": "data/own", "up": ".", "own/loop": "data"}
    for name, target in links.items():
        (tmp_path / "data" / name).symlink_to(tmp_path / target)
    found = list(list_files([tmp_path / "data"]))
    assert found == [tmp_path / "data/a/curves.csv", tmp_path / "data/own/curves.csv"]
