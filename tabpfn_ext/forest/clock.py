"""Keeping a fit within its `time_limit`."""

import math
from time import monotonic


class Clock:
    def __init__(self, seconds: float | None) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self._end = monotonic() + self.seconds

    def part(self, share: float) -> "Clock":
        """A clock for the next step, which may take this share of the time that is left."""
        return Clock(share * (self._end - monotonic()))

    def is_over(self) -> bool:
        return monotonic() > self._end
