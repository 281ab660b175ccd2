import time

import numpy as np
import polars as pl
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table

from broker import InputError, Pipeline
from broker.catalogues import cache, matching
from broker.catalogues.matching import LiveCatalogue
from broker.catalogues.settings import Catalogue
from broker.core.context import unknown_context
from tests.synthetic import alerts_of, point

ARCSEC = 1 / 3600


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")


def written(text, **settings):
    with open("c.csv", "w", encoding="utf-8") as file:  # noqa: PTH123
        file.write(text)
    return LiveCatalogue(Catalogue("c", "c.csv", **settings))


def at(ra, dec):
    context = unknown_context(np.size(ra))
    context["ra"], context["dec"] = ra, dec
    return context


@pytest.mark.parametrize("radius", [0.5, 6.4, 30, 1649, 3600])
def test_the_nearest_row_is_astropys_everywhere(radius):
    rng = np.random.default_rng(0)
    # The poles, RA 0, corners where three or four of HEALPix's faces meet, and anywhere.
    ra = np.r_[0, 0, 0, 360, 90, 45, 180, rng.uniform(0, 360, 20)]
    dec = np.r_[90, -90, 10, -50, 41.8103, 0, -41.8103, rng.uniform(-90, 90, 20)]

    def scattered(count):
        centres = SkyCoord(np.repeat(ra, count), np.repeat(dec, count), unit="deg")
        offsets = 6 * radius * ARCSEC * np.sqrt(rng.random(len(centres)))
        degree = centres.ra.unit
        return centres.directional_offset_by(rng.uniform(0, 360, len(centres)) * degree, offsets * degree)

    rows, alerts = scattered(30), scattered(200)
    pl.DataFrame({"ra": rows.ra.deg, "dec": rows.dec.deg}).with_row_index("id").write_parquet("c.parquet")
    found = LiveCatalogue(Catalogue("c", "c.parquet", radius)).match(at(alerts.ra.deg, alerts.dec.deg))
    nearest, separation, _ = alerts.match_to_catalog_sky(rows)
    inside, clear = separation.arcsec <= radius, abs(separation.arcsec - radius) > 1e-3
    assert 0.3 < inside.mean() < 0.8
    assert found.arcsec[clear] == pytest.approx(
        np.where(inside, separation.arcsec, np.nan)[clear], abs=1e-3, nan_ok=True
    )
    assert (found.ids == np.where(inside, nearest.astype("S"), b"")).mean() > 0.999


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("id,ra,dec\nM 1,187.5,-0.5\n", {}),
        ("\ufeffName;RA;Dec\nM 1;187,5;-0,5\n;;\n", {}),
        ("ra,dec,HyperLEDA_name\n-172.5,-0.5,M 1\n187.5,-0.5,twin\n", {}),
        ("name,RAJ2000,DEJ2000\nM 1,12:30:00.0,-00:30:00\n", {}),
        ("name,ra,dec\nM 1,12h30m00s,\N{MINUS SIGN}00d30m00s\n", {}),
        ("name,ra,dec\nM 1,12 30 00,-0 30 00\nnowhere,,\n", {}),
        ("name,ra [rad],dec [rad]\nM 1,3.272492347,-0.008726646\n", {}),
        ("My list\n\nTarget,RA (J2000),Dec (J2000)\nM 1,12ʰ30ᵐ00ˢ,\u201300°30\u203200″\n\n", {}),
        ("Name,RA,Dec\nM 1,12H 30M 00S,- 00D30'00''\n", {}),
        ("Name,RA,Dec\nM 1,12h30m00s.0,-00d30m\n", {}),
        ("Name;RA_hms;Dec_dms\nM 1;12:30:00,0;-00:30:00,0\n", {}),
        ("Name,RA2000,DE2000\nM 1,187.5°,-0.5 deg\n", {}),
        ("Name,RA,Dec\nM\N{NO-BREAK SPACE}1,12.5h,-0.5d\n", {}),
        ("Name,RA [hrs],Dec [arcmin]\nM 1,12.5,-30\n", {}),
        ("Name,ra_hours,dec_rad\nM 1,12.5,-0.008726646\n", {"dec": "dec_rad"}),
        ("Name,RA (decimal hours),Dec (mean)\nM 1,12.5,-0.5\n", {}),
        ("label,x,y\nM 1,187.5,-0.5\n", {"ra": "x", "dec": "y", "id": "label"}),
        ("name,label,ra,x,y\nno,M 1,1,187.5,-0.5\n", {"ra": "x", "dec": "Y", "id": "label"}),
    ],
)
def test_a_list_as_people_write_it(text, settings):
    found = written(text, **settings).match(at([187.5, np.nan, 10], [-0.5 + ARCSEC, np.nan, 10]))
    assert found.arcsec == pytest.approx([1, np.nan, np.nan], abs=1e-3, nan_ok=True)
    assert found.ids.tolist() == [b"M 1", b"", b""]


@pytest.mark.parametrize("suffix", ["fits", "ecsv", "vot"])
def test_other_formats_keep_long_ids(suffix):
    Table({"source_id": [2**62 + 1], "RA": [1.0], "DEC": [2.0]}).write(
        f"c.{suffix}", format="votable" if suffix == "vot" else None
    )
    assert LiveCatalogue(Catalogue("c", f"c.{suffix}")).match(at(1, 2)).ids.tolist() == [b"%d" % (2**62 + 1)]


@pytest.mark.parametrize("least_cached", [0, 2**20], ids=["on disk", "in memory"])
def test_a_folder_whose_files_have_ids_of_all_kinds(tmp_path, monkeypatch, least_cached):
    monkeypatch.setattr(cache, "_LEAST_CACHED_BYTES", least_cached)
    (tmp_path / "parts").mkdir()
    for number, name in enumerate(["", "-1234567", "abc", "", "007"]):
        text = f"ra,dec,z{name and ',id'}\n{number},0,0.{number + 1}{name and ','}{name}\n"
        (tmp_path / "parts" / f"{number}.csv").write_text(text)
    context = at(np.arange(5), 0)
    found = LiveCatalogue(Catalogue("c", "parts", redshift="z")).match(context)
    assert found.ids.tolist() == [b"", b"-1234567", b"abc", b"", b"007"]
    assert context["redshift"] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    assert len(list(tmp_path.glob("cache/**/*.npy"))) == (0 if least_cached else 5)


def test_only_rows_that_are_not_empty_are_said_to_be_left_out(caplog):
    assert len(written("name,ra,dec\n\n,,\n , ,\n")) == 0
    written("name,ra,dec\n\na,1,2\n,,\nb,,\n")
    assert caplog.messages == ["Left out 1 rows of c.csv, which have no position."]


def test_an_empty_list_matches_nothing():
    catalogue = written("name,ra,dec\n")
    assert catalogue.has_ids and np.isnan(catalogue.match(at(1, 2)).arcsec).all()


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("name,ra,y\na,1,2\n", {}, "no column gives dec"),
        ("name,ra,dec\na,1,2\nb,3,95\n", {}, "line 3: dec '95' is not from -90 to 90"),
        ("name,ra,dec\na,1:2:3,2\nb,3.5,2\n", {}, "line 3.*not of the column's form"),
        ("name,ra,dec\na,12:30:75,1:2:3\n", {}, "line 2: ra '12:30:75' is not of the column's form"),
        ("name,RA (B1950),Dec (B1950)\na,1,2\n", {}, "B1950.*Convert"),
        ("a,1,2\nb,3,4\n", {}, "header line such as `name,ra,dec`"),
        ("name ra dec\nSN 2021a 1 2\n", {}, "line 2: 4 cells.*in double quotes if it has a blank"),
        ("name,ra,dec\na,,\n", {}, "no row with a position"),
        ("ra,dec,zz\n1,2,0.1\n", {"redshift": "z"}, "Did you mean 'zz'"),
        ("ra,dec,d\n1,2,150\n", {"redshift": "d"}, "use `distance_mpc`"),
    ],
)
def test_bad_files_are_refused_with_the_cause(text, settings, message):
    with pytest.raises(InputError, match=f"Catalogue 'c'.*{message}"):
        written(text, **settings)


@pytest.mark.parametrize("name", ["host", "Object", "p", "my hosts", ""])
def test_a_name_that_would_clash_or_not_parse_is_refused(name):
    with pytest.raises(InputError, match="catalogue"):
        Catalogue(name, "c.csv")


def test_a_redshift_fills_in_only_where_the_alert_has_none():
    text = "ra,dec,z,e,d\n1,0,0.1,0.01,\n2,0,-99,,\n3,0,0,,200\n"
    context = at([1, 1, 2, 3], 0)
    context["redshift"][1] = 0.3
    written(text, redshift="z", redshift_err="e", distance_mpc="d").match(context)
    assert context["redshift"][:3] == pytest.approx([0.1, 0.3, np.nan], nan_ok=True)
    assert context["redshift_err"] == pytest.approx([0.01, np.nan, np.nan, np.nan], nan_ok=True)
    distance = FlatLambdaCDM(70, 0.3).luminosity_distance(context["redshift"][3])
    assert distance.value == pytest.approx(200, rel=3e-3)


def test_one_error_for_all_rows():
    context = at([1, 2], 0)
    written("ra,dec,z\n1,0,0.1\n", redshift="z", redshift_err=0.012).match(context)
    assert context["redshift_err"] == pytest.approx([0.012, np.nan], nan_ok=True)


def test_in_a_crowded_field_few_chance_neighbours_give_their_redshift():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"ra": rng.uniform(10, 15, 50_000), "dec": rng.uniform(0, 5, 50_000), "z": 0.1})
    rows.write_parquet("c.parquet")
    catalogue = LiveCatalogue(Catalogue("c", "c.parquet", 30, redshift="z"))
    random, hosted = (
        at(rng.uniform(11, 14, 5000), rng.uniform(1, 4, 5000)),
        at(rows["ra"], rows["dec"] + 2 * ARCSEC),
    )
    assert np.isfinite(catalogue.match(random).arcsec).mean() > 0.3
    assert np.isfinite(random["redshift"]).mean() == pytest.approx(matching.MOST_CHANCE, rel=0.3)
    catalogue.match(hosted)
    assert np.isfinite(hosted["redshift"]).all()


def test_a_wide_match_gives_its_redshift_only_if_the_galaxy_is_near_enough_to_be_so_large():
    context = at([1, 2, 2], np.array([100, 100, 20]) * ARCSEC)
    found = written("ra,dec,z\n1,0,0.005\n2,0,0.1\n", radius_arcsec=120, redshift="z").match(context)
    assert found.arcsec.tolist() == [100, 100, 20]
    assert context["redshift"] == pytest.approx([0.005, np.nan, 0.1], nan_ok=True)


def test_the_cache_spares_reading_and_follows_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_LEAST_CACHED_BYTES", 0)
    written("name,ra,dec\nold,1,2\n")
    written("name,ra,dec\nnew,1,2\n")
    (entries,) = tmp_path.glob("cache/**/entries.npy")
    entries.write_bytes(entries.read_bytes()[:-4])
    assert LiveCatalogue(Catalogue("c", "c.csv")).match(at(1, 2)).ids == b"new"
    monkeypatch.delattr(cache, "read_blocks")
    assert LiveCatalogue(Catalogue("renamed", "c.csv")).match(at(1, 2)).ids == b"new"


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(cache, "_LEAST_CACHED_BYTES", 0)
    (tmp_path / "cache").touch()
    assert written("name,ra,dec\na,1,2\n").match(at(1, 2)).ids == b"a"
    assert "cannot be kept" in caplog.text


def test_a_running_pipeline_takes_up_a_changed_file_and_keeps_its_curves(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(matching, "WATCH_SECONDS", 0.02)
    file = tmp_path / "c.csv"
    file.write_text("ra,dec,z\n1,2,0.05\n")
    pipeline = Pipeline("spcc", catalogues=[{"name": "hosts", "file": file, "redshift": "z"}])

    def next_alert(number):
        alerts = alerts_of(("a", number, [point(60000.0 + number)]))
        alerts.curves.context["ra"], alerts.curves.context["dec"] = 1, 2
        records = pipeline.score(alerts)
        return records.context["redshift"][0], records.summaries["n_points"][0]

    def change(text, until):
        file.write_text(text)
        deadline = time.monotonic() + 60
        while not until():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    assert next_alert(1) == pytest.approx((0.05, 1))
    change("ra,dec,z\n1,oops,0.2\n", lambda: "is not a number" in caplog.text)
    assert next_alert(2) == pytest.approx((0.05, 2))
    change("ra,dec,z\n5,5,0.2\n6,6,0.2\n", lambda: len(pipeline.catalogues[0]) == 2)
    assert next_alert(3) == pytest.approx((np.nan, 3), nan_ok=True)


def test_a_file_that_grows_while_it_is_read_is_not_taken_up_until_it_is_whole(tmp_path, monkeypatch):
    def load_and_write_on(*arguments):
        index = cache.load_index(*arguments)
        (tmp_path / "c.csv").write_text("name,ra,dec\nnew,1,2.5\n")
        return index

    monkeypatch.setattr(matching, "_watch", lambda _: None)
    catalogue = written("name,ra,dec\nold,1,2\n")
    (tmp_path / "c.csv").write_text("name,ra,dec\nnew,1,2.")
    with monkeypatch.context() as patch:
        patch.setattr(matching, "load_index", load_and_write_on)
        catalogue.look_again()
        catalogue.look_again()
    assert catalogue.match(at(1, [2])).ids == b"old"
    catalogue.look_again()
    catalogue.look_again()
    assert catalogue.match(at([1, 1], [2, 2.5])).ids.tolist() == [b"", b"new"]
