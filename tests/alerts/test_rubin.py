import itertools
import math

import fastavro
import numpy as np
import pytest

from broker.alerts import Cuts
from broker.core.photometry import DETECTION, FORCED
from broker.curves import CurveStore, model_view
from tests.alerts.made import (
    ELASTICC_SCHEMA,
    RUBIN_OBJECT,
    RUBIN_SCHEMA,
    container,
    decoder,
    elasticc_alert,
    reasons,
    rubin_alert,
    rubin_packet,
    rubin_source,
)

decode = decoder("rubin").decode


def merged_in_any_order(*packets):
    views = set()
    for order in itertools.permutations(packets):
        store = CurveStore()
        store.merge(decode(order).alerts)
        views.add(tuple(model_view(store.curve(b"%d" % RUBIN_OBJECT)).points[["flux", "kind"]].tolist()))
    (view,) = views
    return list(view)


def test_units_ids_and_kinds():
    history, forced = [rubin_source(60_990.0, band="u", psfFlux=-500.0)], [rubin_source(60_980.0, band="y")]
    alerts = decode([rubin_packet(history, forced, diaSourceId=2**60 + 1)]).alerts
    assert alerts.object_ids.tolist() == [b"288230376151711745"]
    assert alerts.heads[["alert_id", "source_id"]].tolist() == [(2**60 + 1, 2**60 + 1)]
    points = alerts.curves.points
    assert points[["flux", "flux_err", "band", "kind"]].tolist() == [
        (3000, 100, 2, DETECTION),
        (-500, 100, 0, DETECTION),
        (3000, 100, 5, FORCED),
    ]
    assert alerts.heads["mjd"] == points["mjd"][0]


def test_time_is_converted_from_tai_as_astropy_does():
    from astropy.time import Time

    (mjd,) = decode([rubin_packet(mjd=60_000.25)]).alerts.heads["mjd"]
    assert mjd == pytest.approx(Time(60_000.25, format="mjd", scale="tai").utc.mjd, abs=1e-9)


@pytest.mark.parametrize("object_id", [1, 10, 2**63 - 1, -7, -(2**63)])
def test_object_ids_are_written_in_full(object_id):
    assert decode([rubin_packet(diaObjectId=object_id)]).alerts.object_ids.tolist() == [b"%d" % object_id]


def test_schema_7_names_the_alert_id_differently():
    schema = {**RUBIN_SCHEMA, "fields": [{"name": "alertId", "type": "long"}, *RUBIN_SCHEMA["fields"][1:]]}
    assert decode([container(schema, {**rubin_alert(), "alertId": 5})]).alerts.heads["alert_id"] == [5]


@pytest.mark.parametrize("absent", [0, None])
def test_asteroids_and_absent_ids_never_make_an_object(absent):
    packets = [
        rubin_packet(diaObjectId=absent, ssObjectId=77),
        rubin_packet(diaObjectId=absent, ssObjectId=absent),
        rubin_packet(ssObjectId=absent),
        rubin_packet(dia_object={"diaObjectId": 9}, diaObjectId=absent),
    ]
    assert reasons(decode(packets)) == ["asteroid", "no_object_id", "none", "no_object_id"]
    uncut = decoder("rubin", None).decode(packets)
    assert reasons(uncut) == ["no_object_id", "no_object_id", "none", "no_object_id"]
    store = CurveStore()
    store.merge(uncut.alerts)
    assert set(store.snapshots) == {b"%d" % RUBIN_OBJECT}


BAD_SOURCES = [
    *({"psfFlux": value} for value in (None, math.nan, math.inf)),
    *({"psfFluxErr": value} for value in (None, math.nan, 0.0, -999.0)),
    *({"band": value} for value in (None, "", "VR", "rr")),
    *({"midpointMjdTai": value} for value in (None, 1_480_360_995.0)),
]


@pytest.mark.parametrize("fields", BAD_SOURCES, ids=str)
def test_a_bad_value_drops_its_point_and_not_the_alert(fields):
    bad = [rubin_source(**fields)]
    decoded = decode([rubin_packet([rubin_source(60_990.0), *bad], bad, **fields)])
    assert (reasons(decoded), decoded.dropped_points.sum(), len(decoded.alerts.curves.points)) == (
        ["none"],
        3,
        1,
    )


def test_one_visit_counts_once_however_often_and_in_whatever_order_it_is_listed():
    first, later = rubin_source(60_990.0, psfFlux=1e3), rubin_source(60_995.0, psfFlux=2e3)
    again = {**first, "diaSourceId": first["diaSourceId"] + 1, "psfFlux": 4e3}
    forced = [rubin_source(mjd, psfFlux=9.0) for mjd in (61_000.0, 60_990.0, 60_980.0)]
    points = merged_in_any_order(rubin_packet(**first), rubin_packet([later, again, first], forced))
    assert points == [(9, FORCED), (4000, DETECTION), (2000, DETECTION), (3000, DETECTION)]


@pytest.mark.parametrize("erased", [{}, {"psfFlux": None, "psfFluxErr": None}])
def test_a_withdrawn_source_stays_withdrawn(erased):
    source = rubin_source(60_990.0, psfFlux=1e3)
    withdrawn = [{**source, "timeWithdrawnMjdTai": 60_999.0, **erased}]
    points = merged_in_any_order(
        rubin_packet(**source),
        rubin_packet([source], [source], mjd=60_995.0),
        rubin_packet(withdrawn, withdrawn),
    )
    assert points == [(3000, DETECTION)] * 2


def test_a_source_under_five_errors_is_no_detection():
    assert merged_in_any_order(rubin_packet([rubin_source(60_990.0, psfFlux=499.0)]))[0] == (499, FORCED)


def test_a_withdrawal_time_of_nan_means_not_withdrawn():
    assert merged_in_any_order(rubin_packet(timeWithdrawnMjdTai=math.nan)) == [(3000, DETECTION)]


CUTS = [
    ({"reliability": 0.4}, "bogus"),
    ({"reliability": 0.6}, "none"),
    ({"reliability": math.nan}, "none"),
    *(({name: True}, "bogus") for name in ("isDipole", "glint_trail", "centroid_flag", "psfFlux_flag")),
    ({"isDipole": True, "glint_trail": False}, "bogus"),
    ({"isDipole": False, "shape_flag": True, "pixelFlags_cr": True}, "none"),
    ({"pixelFlags_edge": True}, "bad_pixels"),
    ({"pixelFlags_crCenter": True}, "bad_pixels"),
    ({"psfFlux": -900.0}, "negative"),
    ({"isNegative": True}, "negative"),
    ({"history": [rubin_source(60_000.0)]}, "variable"),
    ({"history": [rubin_source(60_000.0, timeWithdrawnMjdTai=60_001.0)]}, "none"),
    ({"history": [rubin_source(60_900.0, isDipole=True)], "forced": [rubin_source(60_000.0)]}, "none"),
    ({"dia_object": {"diaObjectId": 1, "firstDiaSourceMjdTai": 60_000.0}}, "variable"),
    # As in real packets: no first date, and a history of twelve months.
    ({"history": [rubin_source(60_650.0)]}, "variable"),
    ({"history": [rubin_source(60_700.0)]}, "none"),
    (
        {
            "history": [rubin_source(60_650.0)],
            "dia_object": {"diaObjectId": 1, "firstDiaSourceMjdTai": 60_650.0},
        },
        "none",
    ),
]


@pytest.mark.parametrize(("fields", "reason"), CUTS)
def test_cuts(fields, reason):
    packets = [rubin_packet(**fields)]
    assert reasons(decode(packets)) == [reason]
    assert reasons(decoder("rubin", None).decode(packets)) == ["none"]
    for_all_models = "none" if reason in ("negative", "variable") else reason
    assert reasons(decoder("rubin", supernovae_only=False).decode(packets)) == [for_all_models]


def test_the_reliability_threshold_can_be_set():
    assert reasons(decoder("rubin", Cuts(min_reliability=0.3)).decode([rubin_packet(reliability=0.4)])) == [
        "none"
    ]


def test_elasticc_names():
    alerts = decoder("elasticc").decode([container(ELASTICC_SCHEMA, elasticc_alert())]).alerts
    assert (alerts.object_ids.tolist(), alerts.heads[["alert_id", "source_id"]].tolist()) == (
        [b"42"],
        [(7, 8)],
    )
    assert alerts.curves.points[["flux", "flux_err", "band"]].tolist() == [(900, 100, 5)]
    assert alerts.curves.context[["ra", "dec"]].tolist() == [(5, -6)]


@pytest.mark.parametrize("photoz", [0.5, None, -999.0, -9.0, 0.0])
def test_elasticc_redshift_is_the_photometric_one_or_missing(photoz):
    host = {"z_final": 0.3, "hostgal_zspec": 0.3, "hostgal_zphot": photoz, "hostgal_zphot_err": 0.25}
    packet = container(ELASTICC_SCHEMA, elasticc_alert(**host, mwebv=0.125))
    (context,) = decoder("elasticc").decode([packet]).alerts.curves.context.tolist()
    np.testing.assert_array_equal(
        context[2:5], [0.5, 0.25, 0.125] if photoz == 0.5 else [np.nan, np.nan, 0.125]
    )


def test_the_context_has_the_means_of_all_sources(data):
    (path,) = (data / "rubin_alerts/containers").glob("fink_2026*")
    context = decode([path.read_bytes()]).alerts.curves.context
    with path.open("rb") as file:
        histories = [[alert["diaSource"], *(alert["prvDiaSources"] or ())] for alert in fastavro.reader(file)]
    for name, field in {
        "template_flux": "templateFlux",
        "reliability": "reliability",
        "extendedness": "extendedness",
    }.items():
        means = [np.nanmean(np.array([source[field] for source in sources], float)) for sources in histories]
        np.testing.assert_allclose(context[name], means, rtol=1e-6)
