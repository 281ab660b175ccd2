"""Whether a worker is alive and whether it is ready."""

from collections.abc import Callable

Clock = Callable[[], float]

# Longer than any call in which a loop may rightly block, such as a commit during an outage.
STUCK_AFTER_SECONDS = 120.0


class Health:
    """Each check returns what is wrong, or None. Written by the worker's loops, read by HTTP threads."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._started = clock()
        self._beats: dict[str, float] = {}
        self.waiting_for: str | None = "starting"

    def beat(self, loop: str) -> None:
        self._beats[loop] = self._clock()

    def stuck(self) -> str | None:
        beats = self._beats.copy() or {"first": self._started}
        loop = min(beats, key=beats.__getitem__)
        silent = self._clock() - beats[loop]
        return f"the {loop} loop has not turned for {silent:.0f} s" if silent > STUCK_AFTER_SECONDS else None

    def unready(self) -> str | None:
        return self.stuck() or self.waiting_for
