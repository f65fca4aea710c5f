"""Keeping a fit within its `time_limit`."""

import math
from time import monotonic


class Clock:
    def __init__(self, limit: float | None) -> None:
        self.limit = math.inf if limit is None else limit
        self._start = monotonic()

    def is_past(self, share: float) -> bool:
        """Whether that share of the limit is used up."""
        return monotonic() - self._start > share * self.limit
