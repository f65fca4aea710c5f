"""Copies of a row, told apart from observations that happen to be equal.

A model that meets a row twice believes that equal features give equal labels, and grows far too
sure. But in a coarse table, such as a few yes-or-no answers, equal rows are separate cases, and
their numbers are what there is to learn.
"""

import numpy as np
import pandas as pd

COARSE_SHARE = 0.1  # of the distinct rows: if so many come with several labels, no row is a copy
USUAL_ROWS, USUAL_SHARE = 20, 0.02  # a row that is this frequent is a usual case, not a copy
CHANCE_MARGIN = 20  # times as many repeats as chance would give are still put down to chance


def originals(table: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    """Return for each row the position of the row that it copies, or else its own."""
    rows = np.arange(len(table))
    kinds = np.zeros(len(rows), dtype=int)
    for _, column in table.items():  # most tables are done after their first column of numbers
        kinds = pd.factorize(kinds * (len(rows) + 1) + _value_numbers(column))[0]
        if kinds.max() == len(rows) - 1:
            return rows
    by_kind = pd.DataFrame({"row": rows, "label": labels}).groupby(kinds)
    first, counts = by_kind["row"].first().to_numpy(), np.bincount(kinds)
    disagrees = by_kind["label"].nunique().to_numpy() > 1
    if disagrees.mean() >= COARSE_SHARE:
        return rows
    is_usual = counts >= max(USUAL_ROWS, USUAL_SHARE * len(rows))
    by_chance = CHANCE_MARGIN * _expected_repeats(table.iloc[first])
    repeats_that_count = np.where(disagrees | is_usual, counts, by_chance)
    return np.where(by_kind.cumcount() <= repeats_that_count[kinds], rows, first[kinds])


def _expected_repeats(distinct: pd.DataFrame) -> np.ndarray:
    """How many other rows would equal each one, if the columns were independent."""
    repeats = np.full(len(distinct), float(len(distinct)))
    for _, column in distinct.items():
        values = _value_numbers(column)
        repeats *= (np.bincount(values)[values] - 1) / len(distinct)
    return repeats


def _value_numbers(column: pd.Series) -> np.ndarray:
    # As text, since a column of objects may hold lists, which have no hash.
    return (column.astype(str) if column.dtype == object else column).array.factorize()[0] + 1
