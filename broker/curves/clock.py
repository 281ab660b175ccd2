"""How many days of a survey have passed in a partition. Objects expire by this count.

Alerts do not say who sent them, and their dates can be wrong or simulated. So the clock follows one run of
dates, and counts the days by which that run moves on. It can change to another run without counting any.
docs/delivery.md gives the rules in words.
"""

import struct
import time
from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.batch import MAX_ID_BYTES
from broker.core.sources import UNIX_EPOCH_MJD
from broker.errors import BrokerError
from broker.kernels.jit import inline, kernel, uncompiled

CLOCK_FORMAT = 2
BLOCK = 1024  # alerts between two looks at the dates, so that batch sizes do not matter
QUORUM, LEAST_SHARE = 3, 1 / 32  # of a block's objects, for their dates to count
NEAR_DAYS = 30.0
HORIZON_DAYS = 50 * 365.0
# Dates that are not near must move on this often, each time by so many days, to count as a new season.
PROOF_STEPS, LEAST_STEP_DAYS, MOST_STEP_DAYS = 3, 10.0, 365.0

_VOTER_BITS = 13
_HASH_WEIGHTS = np.cumprod(np.full(MAX_ID_BYTES, 0x9E3779B1, np.uint32), dtype=np.uint32)
_BALLOT = np.dtype([("voter", "<u2"), ("date", "<f8")])
_SAVED = struct.Struct("<Bdd?d?dBdB")
DAY_MS = 86_400_000


class _Rival(NamedTuple):
    """Other dates, and how often they have moved on while those that the clock follows stood still."""

    date: float = np.nan
    steps: int = 0

    def after(self, votes: Array) -> "_Rival":
        if LEAST_STEP_DAYS <= _quartile(votes) - self.date <= MOST_STEP_DAYS:
            return _Rival(_median(votes), self.steps + 1)
        return self if abs(_median(votes) - self.date) <= MOST_STEP_DAYS else _Rival(_median(votes))


class EventClock:
    def __init__(self, lifetime_days: float) -> None:
        self.mark = 0.0  # the count of days, which never falls
        self.reach = max(lifetime_days, NEAR_DAYS)  # the most that a gap counts, or a stamp leads the mark
        self._date = np.nan  # where the followed run has got to
        self._settled = False  # whether a group of objects has agreed with that date
        self._behind = self._ahead = _Rival()
        self._first_live, self._live = np.inf, False
        self._block, self._count = np.empty(BLOCK, _BALLOT), 0

    def advance(self, object_ids: Array, heads: Array) -> tuple[Array, Array]:
        """Returns the mark that each alert met, and its stamp: the mark from which its lifetime counts."""
        letters = np.ndarray((len(heads), object_ids.itemsize), np.uint8, np.ascontiguousarray(object_ids))
        marks, stamps, stop = np.empty(len(heads)), np.empty(len(heads)), 0
        while stop < len(heads):
            start, stop = stop, min(len(heads), stop + BLOCK - self._count)
            _cast_ballots(letters, heads, start, stop, self._block, self._count)
            _stamp(
                heads,
                start,
                stop,
                self.mark,
                self._date if self._settled else np.nan,
                self.reach,
                marks,
                stamps,
            )
            self._count = (self._count + stop - start) % BLOCK
            if not self._count:
                # The router's time of receipt is stored with the alert, so a restore sees the same present.
                received_ms = int(heads["received_ms"][stop - 1]) or time.time() * 1000
                self._follow(_votes(self._block), UNIX_EPOCH_MJD + received_ms / DAY_MS)
        return marks, stamps

    def bounded(self, leads: Array) -> Array:
        """The days that the clock would count in getting to dates so far ahead of it."""
        return np.array([uncompiled(_counted)(lead, self.reach) for lead in leads])

    def _follow(self, votes: Array, present: float) -> None:
        if len(_between(votes, present - 1, present + 1)) >= QUORUM:
            self._first_live = min(self._first_live, present)
            self._live |= present >= self._first_live + 0.5  # a replay passes the present only once
        if self._live:
            votes = _between(votes, -np.inf, present + 1)
        earliest, latest = present - HORIZON_DAYS, present + (NEAR_DAYS if self._live else HORIZON_DAYS)
        credible = _between(votes, earliest, latest)
        if not earliest <= self._date <= latest and len(credible) >= QUORUM:
            self._settled = False
        if not self._settled:
            self._settle(credible if len(credible) >= QUORUM else votes, present)
        elif earliest <= self._date <= latest:
            near_from, near_to = self._date - NEAR_DAYS, self._date + NEAR_DAYS
            self._run_on(_between(votes, min(earliest, near_from), max(latest, near_to)), present)
        else:
            self._run_on(votes, present)

    def _settle(self, votes: Array, present: float) -> None:
        """Keep the date if it is today's or objects agree with it. Otherwise take up the commonest dates."""
        near = _between(votes, self._date - NEAR_DAYS, self._date + NEAR_DAYS)
        if len(near) >= _enough(votes) or abs(self._date - present) <= NEAR_DAYS:
            self._settled = True
        elif len(votes):
            sizes = votes.searchsorted(votes + 2 * NEAR_DAYS) - np.arange(len(votes))
            if sizes.max() >= _enough(votes):
                self._move(_quartile(votes[sizes.argmax() :][: sizes.max()]))
                self._settled = True

    def _run_on(self, votes: Array, present: float) -> None:
        date, enough = self._date, _enough(votes)
        near = _between(votes, date - NEAR_DAYS, date + NEAR_DAYS)
        if len(near) >= enough and _quartile(near) > date:
            self._move(_quartile(near))
            return

        behind = _between(votes, -np.inf, date - NEAR_DAYS)
        if len(behind) >= enough and date > present + NEAR_DAYS:  # otherwise an archive is being filled in
            self._behind = self._behind.after(behind)
        ahead = _between(votes, date + NEAR_DAYS, date + MOST_STEP_DAYS)
        if len(ahead) < enough:
            ahead = _between(votes, date + NEAR_DAYS, np.inf)
        if len(ahead) >= max(enough, len(near)):
            self._ahead = self._ahead.after(ahead)
        if self._behind.steps == PROOF_STEPS:
            self._move(_quartile(behind))
        elif self._ahead.steps == PROOF_STEPS:
            self._move(_quartile(ahead))

    def _move(self, date: float) -> None:
        if self._settled:
            self.mark += uncompiled(_counted)(date - self._date, self.reach)
        self._date, self._behind, self._ahead = date, _Rival(), _Rival()

    def to_bytes(self) -> bytes:
        own = self.mark, self._date, self._settled, self._first_live, self._live
        return (
            _SAVED.pack(CLOCK_FORMAT, *own, *self._behind, *self._ahead)
            + self._block[: self._count].tobytes()
        )

    def load(self, saved: bytes) -> None:
        """Into a new clock. Raises BrokerError for one that is damaged or of an unknown format."""
        count, rest = divmod(len(saved) - _SAVED.size, _BALLOT.itemsize)
        if saved[:1] == b"\1" and len(saved) in range(9, 8 * BLOCK + 2, 8):
            # Its mark was a date, as are its objects' stamps. It may be wrong, so it is not settled.
            if (mark := struct.unpack_from("<d", saved, 1)[0]) > -np.inf:
                self.mark = self._date = mark
        elif saved[:1] == bytes([CLOCK_FORMAT]) and count in range(BLOCK) and not rest:
            _, self.mark, self._date, self._settled, self._first_live, self._live, *rivals = (
                _SAVED.unpack_from(saved)
            )
            self._behind, self._ahead = _Rival(*rivals[:2]), _Rival(*rivals[2:])
            self._block[:count], self._count = np.frombuffer(saved, _BALLOT, offset=_SAVED.size), count
        else:
            raise BrokerError(
                f"A saved event clock is damaged or of a format later than version {CLOCK_FORMAT}. "
                "Run the release that wrote it, or a later one."
            )


@inline
def _counted(lead: float, reach: float) -> float:
    return min(lead, reach) if 0 < lead <= HORIZON_DAYS else 0.0


@kernel
def _stamp(
    heads: Array, start: int, stop: int, mark: float, date: float, reach: float, marks: Array, stamps: Array
) -> None:
    for alert in range(start, stop):
        marks[alert], stamps[alert] = mark, mark + _counted(heads[alert]["mjd"] - date, reach)


@kernel
def _cast_ballots(letters: Array, heads: Array, start: int, stop: int, block: Array, first: int) -> None:
    """A voter is a small hash of an id, whatever the array's width. Objects that share one share a vote."""
    for alert in range(start, stop):
        ballot, total = block[first + alert - start], 0
        for index in range(letters.shape[1]):
            total += int(letters[alert, index]) * int(_HASH_WEIGHTS[index])
        ballot["voter"] = (total & 0xFFFF_FFFF) >> (32 - _VOTER_BITS)
        ballot["date"] = np.fmax(heads[alert]["mjd"], -np.inf)


def _votes(block: Array) -> Array:
    """Each object's latest date, in ascending order."""
    latest = np.full(2**_VOTER_BITS, -np.inf)
    np.maximum.at(latest, block["voter"].astype(np.intp), block["date"].copy())
    return np.sort(latest[latest > -np.inf])


def _between(votes: Array, after: float, until: float) -> Array:
    return votes[votes.searchsorted(after, "right") : votes.searchsorted(until, "right")]


def _enough(votes: Array) -> float:
    return max(QUORUM, LEAST_SHARE * len(votes))


def _median(votes: Array) -> float:
    return float(votes[len(votes) // 2])


def _quartile(votes: Array) -> float:
    """Three objects in four have reached this date."""
    return float(votes[len(votes) // 4])
