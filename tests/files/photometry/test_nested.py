import numpy as np
import pandas as pd
import polars as pl
import pytest
from astropy.table import Table

from broker.errors import InputError
from broker.files import read_light_curves
from broker.files.formats import parquet
from broker.surveys import DES, LSST
from tests.files.samples import assert_holds, kinds_of, observations, read_table

TABLE = observations()
POINT = ("mjd", "band", "flux", "flux_err")
LISTS = TABLE.group_by("object_id", maintain_order=True).agg(pl.all())
ROWS = TABLE.group_by("object_id", maintain_order=True).agg(lc=pl.struct(POINT))
SAME = {
    "lists": LISTS.with_columns(tags=pl.lit(["a", "b"])),
    "arrays": LISTS.with_columns(pl.col(POINT).list.to_array(12)),
    "a struct of lists": LISTS.select("object_id", lc=pl.struct(POINT)),
    "a list of structs": ROWS,
    "a row for each band": TABLE.group_by("object_id", "band").agg(pl.all()),
    "deeper": ROWS.select(id="object_id", data=pl.struct("lc")),
    "row numbers inside": TABLE.with_row_index("id")
    .group_by(name="object_id")
    .agg(lc=pl.struct("id", *POINT)),
    "ids inside": TABLE.select(lc=pl.struct(pl.all()).implode(), name=pl.lit("my sample")),
    "flat, with a struct": TABLE.with_columns(extra=pl.struct(mjd=1.0, band=pl.lit("V"), mag=1.0)),
}


@pytest.mark.parametrize("form", ["parquet", "json", "polars", "arrow", "pandas", "arrow pandas", "dicts"])
@pytest.mark.parametrize("table", SAME.values(), ids=SAME)
def test_every_nesting_gives_the_flat_result(tmp_path, monkeypatch, table, form):
    if form in ("parquet", "json"):
        monkeypatch.setattr(parquet, "BLOCK_ROWS", 20)
        getattr(table, f"write_{form}")(tmp_path / "nested")
        assert_holds(read_light_curves(tmp_path / "nested", DES), TABLE)
    else:
        forms = {"arrow": table.to_arrow, "pandas": table.to_pandas, "dicts": table.to_dicts}
        forms["arrow pandas"] = lambda: table.to_pandas(use_pyarrow_extension_array=True)
        assert_holds(read_table(forms.get(form, table.clone)()), TABLE)


def test_arrays_in_astropy_and_tables_in_pandas_cells():
    assert_holds(read_table(Table(LISTS.to_dict(as_series=False))), TABLE)
    cells = pd.Series([pd.DataFrame(rows) for rows in ROWS["lc"].to_list()], dtype=object)
    assert_holds(read_table(pd.DataFrame({"object_id": ROWS["object_id"].to_list(), "lc": cells})), TABLE)


def test_an_object_keeps_its_context_and_facts_even_without_points():
    table = ROWS.with_columns(
        lc=pl.when(pl.col("object_id") != "12").then("lc"), redshift=0.25, label=pl.lit("Ia")
    )
    light_curves = read_table(table)
    assert light_curves.curves.lengths.tolist() == [12, 0, 12]
    assert light_curves.curves.context["redshift"][0] == 0.25
    assert light_curves.facts["label"].to_list() == ["Ia"] * 3


def test_sources_and_forced_points_as_lsdb_gives_them(tmp_path):
    sources = {"midpointMjdTai": [60001.0], "band": ["g"], "psfFlux": [60.0], "psfFluxErr": [10.0]}
    forced = {"midpointMjdTai": [60000.0, 60002.0], "band": ["g", "r"], "psfFlux": [9e3, 9e3]}
    forced |= {"psfDiffFlux": [90.0, 1.0], "psfDiffFluxErr": [10.0, 10.0], "pixelFlags_bad": [False, True]}
    row = {
        "diaObjectId": 2**62 + 1,
        "diaSource": sources | {"diaSourceId": [5]},
        "diaObjectForcedSource": forced,
    }
    pl.DataFrame([row]).write_parquet(tmp_path / "lsdb.parquet")
    (tmp_path / "_metadata").write_bytes(b"PAR1, an index of the other files")
    light_curves = read_light_curves(tmp_path, LSST)
    assert light_curves.object_ids.astype(int).tolist() == [2**62 + 1]
    assert light_curves.curves.points["flux"].tolist() == [90, 60] and kinds_of(light_curves) == "fd"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (LISTS.with_columns(pl.col("flux").list.head(3)), "row 0 .* 'mjd' and 'flux' differ in length"),
        (ROWS.drop("object_id"), "holds several light curves"),
        (ROWS[0].select(alpha="lc", beta="lc"), "holds several light curves"),
        (LISTS.drop("band"), "no column band"),
        (
            LISTS.with_columns(pl.col("band").list.eval(pl.element().replace("i", "u"))),
            r"item\[\d+\]: band 'u'",
        ),
    ],
)
def test_what_is_wrong_inside_is_named(table, cause):
    with pytest.raises(InputError, match=cause):
        read_table(table)


def test_the_mock_of_rubins_first_data_preview(data):
    path = data / "broker_downloads/lsdb_mock_dp1.parquet"
    row = pl.read_parquet(path).row(0, named=True)
    points = read_light_curves(path, LSST, cuts=None).curves.points
    fluxes = row["diaSource"]["psfFlux"] + row["diaObjectForcedSource"]["psfDiffFlux"]
    np.testing.assert_array_equal(np.sort(points["flux"]), np.sort(np.float32(fluxes)))
