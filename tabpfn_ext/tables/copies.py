"""Copies of a row, told apart from rows that are equal by chance.

A model that meets a row twice believes that equal features give equal labels, and grows far too
sure. But in a coarse table, such as a few yes-or-no answers, equal rows are separate cases, and
their numbers are what there is to learn.
"""

import numpy as np
import pandas as pd

COARSE_ROWS = 10
USUAL_ROWS, USUAL_SHARE = 20, 0.02  # a row that is this frequent is a usual case, not a copy


def find_copies(features: pd.DataFrame, labels: np.ndarray) -> np.ndarray | None:
    """Give equal rows one number; return None if there are none, or no more than chance makes.

    In a coarse table equal rows are natural, and so are rows that differ in just one column.
    Those tell how many equal rows to expect, even where columns depend on each other.
    """
    cells, rows = [], np.zeros(len(features), dtype=np.uint64)
    for at, (_, column) in enumerate(features.items()):
        # As text, since a column of objects may hold lists, which have no hash.
        values = (column.astype(str) if column.dtype == object else column).array.factorize()[0]
        cells.append(pd.util.hash_array(values * features.shape[1] + at))
        rows += cells[-1]  # so taking a cell's hash out again leaves a hash of the other columns
        if len(pd.unique(rows)) == len(rows):
            return None
    kinds = pd.factorize(rows)[0]
    equal_pairs, all_pairs = _equal_pairs(kinds), len(rows) * (len(rows) - 1) / 2
    n_different, n_labelled = kinds.max() + 1, _label_counts(kinds, labels).sum()
    if len(rows) > COARSE_ROWS * n_different and n_labelled > 1.5 * n_different:
        return None  # many equal rows with different labels: the table is coarse
    chances = [_equal_pairs(cell) / all_pairs for cell in cells]
    expected = [all_pairs * np.prod(chances)] + [
        (_equal_pairs(rows - cell) - equal_pairs) * chance / (1 - chance)
        for cell, chance in zip(cells, chances, strict=True)
        if chance < 1
    ]
    return kinds if equal_pairs > 10 * max(expected) else None


def originals(features: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    """Return for each row the position of the row that it copies, or else its own."""
    rows = np.arange(len(labels))
    if (kinds := find_copies(features, labels)) is None:
        return rows
    _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
    is_usual = counts >= max(USUAL_ROWS, USUAL_SHARE * len(rows))
    all_count = is_usual | (_label_counts(kinds, labels) > 1)
    return np.where(all_count[kinds], rows, first[kinds])


def _label_counts(kinds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return pd.Series(labels).groupby(kinds).nunique().to_numpy()


def _equal_pairs(values: np.ndarray) -> float:
    counts = np.bincount(pd.factorize(values)[0]).astype(float)
    return float(counts @ (counts - 1) / 2)
