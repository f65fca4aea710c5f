"""A date as numbers: the time that has passed, and the calendar's fields."""

from typing import NamedTuple

import numpy as np

from tabpfn_ext.tables.columns import Column

STANDARD_ERRORS = 2.0  # by which a field's effect must be seen to repeat
MOST_ROWS = 50_000  # from which it is estimated


class _Field(NamedTuple):
    """Counts numpy's `unit` from the start of its `cycle`."""

    unit: str
    cycle: str

    def of(self, dates: np.ndarray) -> np.ndarray:
        elapsed = dates.astype(f"M8[{self.unit}]") - dates.astype(f"M8[{self.cycle}]")
        return elapsed.astype(int)


MONTH, DAY, HOUR, WEEKDAY = _Field("M", "Y"), _Field("D", "M"), _Field("h", "D"), _Field("D", "W")


class DateFields:
    """Seconds since the first training date, and the calendar fields that vary in training.

    Within a year the month rises with any trend, so a model may take it for the trend, and then
    falls back on 1 January. Where there are `targets` (rows, outputs) to tell, the month and the
    day of the month are therefore given as their effects beyond the trend, if they have any.
    """

    def __init__(self, dates: np.ndarray, targets: np.ndarray | None = None) -> None:
        known = ~np.isnat(dates)
        dates = dates[known]
        self._origin = dates.min()
        # For each field, what stands for each of its values. numpy's weeks begin on Thursday.
        shown = {MONTH: np.arange(12), DAY: np.arange(31), HOUR: np.arange(24)}
        shown[WEEKDAY] = (np.arange(7) + 3) % 7
        if targets is not None:
            shown |= {field: _effects(field, dates, targets[known]) for field in (MONTH, DAY)}
        self._fields = {
            field: each for field, each in shown.items() if np.ptp(each[field.of(dates)])
        }

    def __call__(self, dates: np.ndarray) -> list[Column]:
        seconds = (dates - self._origin) / np.timedelta64(1, "s")
        known = np.where(np.isnat(dates), self._origin, dates)
        fields = (shown[field.of(known)] for field, shown in self._fields.items())
        return [Column(seconds), *(Column(np.where(np.isnat(dates), np.nan, f)) for f in fields)]


def _effects(field: _Field, dates: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each value's effect beyond a smooth trend, or zeros unless the cycles agree on it."""
    step = 1 + len(dates) // MOST_ROWS
    dates, targets = dates[::step], targets[::step]
    elapsed = (dates - dates.min()).astype(float)
    trend, values = np.vander(elapsed / max(elapsed.max(), 1), 4), np.eye(31)[field.of(dates)]
    rest = targets - trend @ np.linalg.lstsq(trend, targets, rcond=None)[0]
    is_odd = dates.astype(f"M8[{field.cycle}]").astype(int) % 2 == 1
    even, odd = (values[half].T @ rest[half] for half in (~is_odd, is_odd))
    by_chance = np.linalg.norm(even) * np.linalg.norm(odd) / values.any(0).sum() ** 0.5
    if (even * odd).sum() <= STANDARD_ERRORS * by_chance:
        return np.zeros(31)
    effects = np.linalg.lstsq(np.hstack([values, trend]), rest, rcond=None)[0][:31]
    return effects @ np.linalg.svd(effects, full_matrices=False).Vh[0]  # with classes, the main one
