"""Whether a row is a detection or a forced point, where the table says more than its flux does."""

from typing import Any

import numpy as np

from broker.alerts.convert import rank_of
from broker.alerts.ztf import CANDID_TAIL
from broker.core.arrays import Array
from broker.core.photometry import DETECTION, DETECTION_SNR, FORCED, HISTORY, LIMIT
from broker.files.grouping.provisional import STAND_IN
from broker.files.photometry.raw_table import RawTable
from broker.kernels.jit import uncompiled

_FORCED_FLUXES = ("psfdiffflux", "forcediffimflux")
_ALERT_MAGNITUDES = ("magpsf", "unforcedmag")


def set_kinds(points: Array, table: RawTable) -> None:
    """As in a packet, a source is a detection (Rubin's only from 5 sigma), and forced photometry is none."""
    is_forced = _are_forced(table)
    source_ids = _source_ids(table)
    is_source = (source_ids > 0) & ~is_forced
    if (
        "flux_err" in table.roles
        and "mag_err" in table.roles
        and table.column("mag").alias in _ALERT_MAGNITUDES
    ):
        is_source |= table.numbers("mag_err").to_numpy() > 0
    if not (is_source.any() or is_forced.any() or "kind" in table.roles):
        return
    kinds, measured = points["kind"], points["kind"] != LIMIT
    is_bright = np.abs(points["flux"]) >= (DETECTION_SNR - 1e-6) * points["flux_err"]
    np.copyto(kinds, FORCED | STAND_IN * is_bright.view(np.uint8), where=measured & is_forced)
    is_rubin = "flux" in table.roles and table.column("flux").alias == "psfflux"
    kinds[measured & is_source & (is_bright | (not is_rubin))] = DETECTION
    kinds[measured & table.matches("kind", "detection")] = DETECTION
    kinds[measured & table.matches("kind", "forced")] = FORCED
    versions: Any = (source_ids % CANDID_TAIL if "candid" in table.roles else source_ids) * is_source
    if "forced_id" in table.roles:
        versions = np.where(is_source, versions, table.integers("forced_id").clip(0))
    points["rank"] = uncompiled(rank_of)(versions, HISTORY)


def _source_ids(table: RawTable) -> Array:
    for role in ("candid", "source_id", "measurement_id"):
        if role in table.roles:
            return table.integers(role)
    return np.zeros(table.frame.height, np.int64)


def _are_forced(table: RawTable) -> Array:
    roles = table.roles
    # ALeRCE numbers Rubin's sources and forced points alike, and only sources have a reliability.
    is_alerce = "measurement_id" in roles and not roles.keys() & {"reliability", "snr", "drb", "rb"}
    if "forced" in table.part.lower() or table.part == "fp_hists" or is_alerce:
        return np.ones(table.frame.height, bool)
    forced = table.is_set("is_forced") | table.matches("origin", "(alert_)?fp|forced.*")
    if "forced_id" in roles:
        forced |= table.integers("forced_id") > 0
    if "procstatus" in roles:
        forced |= table.matches("procstatus", r"\d.*")
    if "flux" in roles and table.column("flux").alias in _FORCED_FLUXES:
        forced |= np.isfinite(table.numbers("flux").to_numpy())
    return forced
