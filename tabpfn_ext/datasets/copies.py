"""Telling copies of a row from rows that are equal by chance."""

import numpy as np
import pandas as pd

COARSE_ROWS = 10


def find_copies(features: pd.DataFrame, labels: np.ndarray) -> np.ndarray | None:
    """Give equal rows one number; return None if there are none, or no more than chance makes.

    In a coarse table equal rows are natural, and so are rows that differ in just one column.
    Those tell how many equal rows to expect, even where columns depend on each other.
    """
    hashes = pd.util.hash_pandas_object(features, index=False)
    if hashes.is_unique:
        return None
    equal_pairs, all_pairs = _equal_pairs(hashes.to_numpy()), len(hashes) * (len(hashes) - 1) / 2
    n_different, n_labelled = (
        hashes.nunique(),
        len(pd.MultiIndex.from_arrays([hashes, labels]).unique()),
    )
    if len(hashes) > COARSE_ROWS * n_different and n_labelled > 1.5 * n_different:
        return None  # many equal rows with different labels: the table is coarse
    cells = [
        pd.util.hash_array(pd.factorize(column)[0] * features.shape[1] + at)
        for at, (_, column) in enumerate(features.items())
    ]
    rows = sum(cells)  # taking a cell's hash out again leaves a hash of the other columns
    chances = [_equal_pairs(cell) / all_pairs for cell in cells]
    expected = [all_pairs * np.prod(chances)] + [
        (_equal_pairs(rows - cell) - equal_pairs) * chance / (1 - chance)
        for cell, chance in zip(cells, chances, strict=True)
        if chance < 1
    ]
    return pd.factorize(hashes)[0] if equal_pairs > 10 * max(expected) else None


def _equal_pairs(values: np.ndarray) -> float:
    counts = np.bincount(pd.factorize(values)[0]).astype(float)
    return float(counts @ (counts - 1) / 2)
