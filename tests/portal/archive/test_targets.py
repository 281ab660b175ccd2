from contextlib import closing
from datetime import date

import numpy as np
import pytest
from astropy.coordinates import SkyCoord

from broker import InputError, history, targets
from broker.core.batch import concatenate_alerts
from broker.portal.archive import targets as target_lists
from tests.portal.fixtures import new_archive_url
from tests.portal.rig import Rig, epochs, made_supernova, newest
from tests.synthetic import point

ODD_ID = "x'); DROP TABLE latest; --%_\\"
CONDITIONS = [
    "p_Ia > 0.5",
    "class == Ia",
    "class != Ia and n_detections >= 4",
    "class in (II, Ibc) or mag < 22.3",
    "not (mag < 23 or colour > 0)",
    "ra is null",
    "not ra > 180",
    "dec is not null and -30 < dec < 30",
    "band not in (g, r)",
    "n_detections > 2.5 and n_detections < 6.5",
    "n_detections in (2.5, 3, 1e30)",
    "n_detections != 2.5",
    "colour != 0",
    "known_type != AGN",
    "known_type is null and alert_id == 12",
    "object_id in (SN1, sn2)",
    f'object_id == "{ODD_ID}"',
]


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def rig(request, tmp_path_factory):
    filters = [{"name": f"f{n}", "topic": f"f{n}", "where": where} for n, where in enumerate(CONDITIONS)]
    filters.append({"name": "young", "topic": "young", "where": "n_detections == 1"})
    rig = Rig(tmp_path_factory.mktemp("rig"), new_archive_url(request.param, request), filters=filters)
    rng = np.random.default_rng(1)
    ras, decs = rng.uniform(0, 360, 120), np.degrees(np.arcsin(rng.uniform(-1, 1, 120)))
    ras[:12], decs[:12] = np.nan, np.nan
    ras[12:24], decs[12:24] = rng.uniform(-0.02, 0.02, 12) % 360, rng.uniform(-0.02, 0.02, 12)
    decs[24:36], decs[36] = rng.uniform(89.97, 90, 12), -90
    objects = [
        made_supernova(f"SN{n}" if n else ODD_ID, n, ras[n], decs[n], fall_days=10 + n, start_mjd=60000 + n)
        for n in range(120)
    ]
    for each in objects[::7]:
        each.curves.context["known_type"] = b"SN Ia"
    rig.take(concatenate_alerts(objects))
    with closing(rig.database):
        yield rig


def ids(rig, *where, **options):
    return targets(rig.path, where, **options)["object_id"].to_list()


@pytest.mark.parametrize("number", range(len(CONDITIONS)), ids=CONDITIONS)
def test_sql_and_the_stream_pass_the_same_records(rig, number):
    passed = rig.records(f"f{number}")
    expected = {name for name, record in newest(rig.records()).items() if newest(passed).get(name) == record}
    assert expected and set(ids(rig, CONDITIONS[number])) == expected
    assert set(ids(rig, filter=f"f{number}")) == set(newest(passed))


@pytest.mark.parametrize("few", [5000, 3])
def test_a_filter_gives_the_newest_record_and_dates_go_by_the_pass(rig, few, monkeypatch):
    monkeypatch.setattr(target_lists, "_FEW_PASSES", few)
    passed = {name: record["mjd"] for name, record in newest(rig.records("young")).items()}
    table = targets(rig.path, filter="young", since=60080)
    assert dict(table.select("object_id", "passed_mjd").rows()) == {
        k: v for k, v in passed.items() if v >= 60080
    }
    assert newest(table.drop("passed_mjd").to_dicts()).items() <= newest(rig.records()).items()


@pytest.mark.parametrize(
    "since",
    [60150, "60150", 2460150.5, "2023-07-25", date(2023, 7, 25), "2023-07-25T02:00+02:00", "20230725"],
)
def test_since_and_until_are_on_the_alerts_own_dates(rig, since):
    records = rig.records()
    assert set(ids(rig, since=since)) == {each["object_id"] for each in records if each["mjd"] >= 60150}
    between = {each["object_id"] for each in records if 60150 <= each["mjd"] < 60152}
    assert set(ids(rig, since=since, until=60152)) == between


def test_a_late_alert_hides_no_object_from_since(make_rig):
    rig = make_rig()
    for number, mjd in enumerate((60010, 60001)):
        rig.take(epochs("SN", [point(mjd)], first_id=number))
    assert targets(rig.path, since=60005)["revision"].to_list() == [2]


@pytest.mark.parametrize(
    "near", [(0, 0, 60), (359.99, 0.01, 50), (360, 0, 60), (123, 89.99, 60), (0, -90, 1), (200, 40, 200_000),
             (10, 70, 70_000), (1, 2, 648_000)],
)  # fmt: skip
def test_a_cone_is_right_across_ra_0_and_at_the_poles(rig, near):
    placed = targets(rig.path, "ra is not null")
    sky = SkyCoord(placed["ra"].to_numpy(), placed["dec"].to_numpy(), unit="deg")
    gaps = dict(zip(placed["object_id"], sky.separation(SkyCoord(*near[:2], unit="deg")).arcsec, strict=True))
    found = targets(rig.path, near=near)
    assert len(found) and set(found["object_id"]) == {name for name, gap in gaps.items() if gap <= near[2]}
    assert found["separation_arcsec"].is_sorted()
    assert found["separation_arcsec"].to_list() == pytest.approx(
        [gaps[n] for n in found["object_id"]], abs=2e-3
    )


def test_a_position_may_be_sexagesimal(rig):
    assert (
        ids(rig, near=("23:59:57.6", "\N{MINUS SIGN}00:00:36", 50))
        == ids(rig, near=(359.99, -0.01, 50))
        != []
    )


@pytest.mark.parametrize("sort", ["mag", "-p_Ia", "dec", "-dec", "class", "-object_id"])
def test_pages_of_a_sorted_list_join_up_with_unknown_values_last(rig, sort):
    whole = targets(rig.path, sort=sort)
    column = whole[sort.lstrip("-")]
    assert len(whole) == len(newest(rig.records()))
    assert column.to_list() == column.sort(descending=sort[0] == "-", nulls_last=True).to_list()
    pages = [ids(rig, sort=sort, limit=37, offset=offset) for offset in range(0, 148, 37)]
    assert [name for page in pages for name in page] == whole["object_id"].to_list()


def test_airmasses_are_astropys(rig):
    from astropy import units
    from astropy.coordinates import AltAz, EarthLocation, get_sun
    from astropy.time import Time
    from astropy.utils import iers

    placed = targets(rig.path, "ra is not null")
    sky = SkyCoord(placed["ra"].to_numpy(), placed["dec"].to_numpy(), unit="deg")
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        times = Time("2023-06-01T20:00") + np.arange(0, 1200, 2) * units.min
        site = EarthLocation(lon=-116.86 * units.deg, lat=33.36 * units.deg)
        dark = times[get_sun(times).transform_to(AltAz(obstime=times, location=site)).alt.deg < -12]
        sines = np.sin(sky[:, None].transform_to(AltAz(obstime=dark, location=site)).alt).value
    best = dict(zip(placed["object_id"], sines.max(axis=1), strict=True))
    hours = dict(zip(placed["object_id"], (sines >= 0.5).sum(axis=1) / 30, strict=True))
    found = targets(rig.path, site="Palomar Observatory", night="2023-06-01", max_airmass=2, sort="airmass")
    assert {name for name, sine in best.items() if sine > 0.51} <= set(found["object_id"])
    assert 20 < len(found) < 80 and found["airmass"].is_sorted() and found["airmass"].max() <= 2
    assert list(1 / found["airmass"]) == pytest.approx([best[name] for name in found["object_id"]], abs=0.008)
    assert list(found["hours_up"]) == pytest.approx([hours[name] for name in found["object_id"]], abs=0.3)
    assert ids(rig, site="33.36,243.14", night="2023-06-01", max_airmass=2, sort="airmass") == list(
        found["object_id"]
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "magg < 19"}, "Did you mean 'mag'"),
        ({"where": "class == Iaa"}, "Did you mean 'Ia'"),
        ({"where": "p_Ia > 80"}, "0 to 1"),
        ({"sort": "mag; DROP TABLE latest"}, "Unknown field to sort by"),
        ({"filter": "yuong"}, "Did you mean 'young'"),
        ({"filter": "\0"}, "Unknown filter"),
        ({"model": "tde"}, "Unknown model"),
        ({"since": "last week"}, "2026-03-01"),
        ({"since": "2026-03-02", "until": "2026-03-01"}, "later than"),
        ({"since": "nan"}, "2026-03-01"),
        ({"near": (400, 0, 1)}, "right ascension"),
        ({"near": (10, "nan", 1)}, "declination"),
        ({"near": (10, 0, -1)}, "radius"),
        ({"near": (10, 0)}, "three values"),
        ({"site": "Palomr"}, "Did you mean 'Palomar'"),
        ({"site": "-116.86,33.36"}, "latitude,longitude"),
        ({"site": "80,0", "night": "2026-06-21"}, "Sun does not get"),
        ({"max_airmass": 2}, "needs a site"),
        ({"limit": 0}, "at least 1"),
    ],
    ids=str,
)
def test_a_bad_query_is_told_why(rig, options, cause):
    with pytest.raises(InputError, match=cause):
        targets(rig.path, **options)


def test_history_forgives_letter_case_and_suggests(rig):
    assert history("sn 17", rig.path).equals(history("SN17", rig.path))
    assert set(history(ODD_ID, rig.path)["object_id"]) == {ODD_ID}
    with pytest.raises(InputError, match=r"no object 'N11'. Did you mean 'SN11'"):
        history("N11", rig.path)
    with pytest.raises(InputError, match=r"no object '\\x00%'.$"):
        history("\0%", rig.path)


def test_an_empty_archive_gives_an_empty_table(make_rig, archive_url):
    table = targets(make_rig(archive_url).path, "p_Ia > 0.5", site="Keck", near=(1, 2, 3))
    assert table.is_empty() and {"object_id", "mag", "airmass"} <= set(table.columns)
