"""The one preprocessing of all estimators on local contexts.

The backbone standardises each context's columns itself, and reads every column as a quantity.
Left at that, a few cells of -9999 flatten the rest of their column, the mean hides that a
cell was empty, and a category's codes claim an order that it does not have.
"""

import numpy as np
from sklearn import config_context
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import TargetEncoder

from tabpfn_ext.contexts.groups import Groups
from tabpfn_ext.contexts.task import Task

SQUASH_LIMIT = 4.0
MOST_WEIGHT_OF_A_VALUE = 0.1  # as a share of the rows
ENCODING_FOLDS = 5
MOST_ENCODINGS = 3  # of one category, where there are many classes
CELLS_AT_ONCE = 2**26


class FeaturePreparer:
    """Turns numbers and category codes into float32 columns with no gaps.

    First come the table's own columns: numbers squashed, and categories as codes. Then an
    indicator for each numeric column with gaps, and each category's target encoding.
    `levels` gives each resulting column's number of categories, or 0 for a number, and `sources`
    the column that it was made from.
    """

    def __init__(self, known_levels: dict[int, int]) -> None:
        self._known_levels = known_levels

    def fit_transform(self, values: np.ndarray, task: Task, groups: Groups) -> np.ndarray:
        """Fit on training rows, which must come shuffled."""
        gaps = np.isnan(values)
        levels = np.zeros(values.shape[1], dtype=int)
        self._centre, self._spread = np.zeros(len(levels)), np.ones(len(levels))
        self._fill = np.zeros(len(levels))
        by_pattern: dict[bytes, int] = {}
        for position, (column, missing) in enumerate(zip(values.T, gaps.T, strict=True)):
            if position in self._known_levels:
                # An empty cell is a level of its own, after the others.
                self._fill[position] = self._known_levels[position]
                levels[position] = self._known_levels[position] + missing.any()
            elif not missing.all():
                centre, spread = _centre_and_spread(column[~missing])
                self._centre[position], self._spread[position] = centre, spread
                self._fill[position] = _squashed((column[~missing] - centre) / spread).mean()
                if missing.any():  # columns that are empty in the same rows share an indicator
                    by_pattern.setdefault(missing.tobytes(), position)
        self._is_nominal, self._indicated = levels > 0, list(by_pattern.values())

        own = self._own_columns(values)
        self._encodings: dict[int, np.ndarray] = {}
        encoded = self._fit_encodings(own, levels, task, groups)
        features = np.column_stack([own, gaps[:, self._indicated], *encoded])
        self.levels = np.pad(levels, (0, features.shape[1] - len(levels)))
        encoded_from = [at for at, table in self._encodings.items() for _ in table.T]
        self.sources = np.array([*range(len(levels)), *self._indicated, *encoded_from])
        return features

    def transform(self, values: np.ndarray) -> np.ndarray:
        own = self._own_columns(values)
        encoded = (table[own[:, at].astype(int)] for at, table in self._encodings.items())
        return np.column_stack([own, np.isnan(values[:, self._indicated]), *encoded])

    def _own_columns(self, values: np.ndarray) -> np.ndarray:
        own = np.empty(values.shape, dtype=np.float32)
        step = max(1, CELLS_AT_ONCE // 64 // values.shape[1])  # keeps the float64 copies small
        for start in range(0, len(values), step):
            part = values[start : start + step]
            scaled = np.where(
                self._is_nominal, part, _squashed((part - self._centre) / self._spread)
            )
            own[start : start + step] = np.where(np.isnan(part), self._fill, scaled)
        return own

    def _fit_encodings(
        self, own: np.ndarray, levels: np.ndarray, task: Task, groups: Groups
    ) -> list[np.ndarray]:
        """Return the training rows' target encodings, and keep the tables for queries.

        A row is encoded from the other folds' labels, so its own label cannot be read back.
        """
        positions = np.flatnonzero(levels > 2)
        if not (len(positions) and task.varies) or groups.count < 2 * ENCODING_FOLDS:
            return []
        folds = PredefinedSplit(groups.folds(ENCODING_FOLDS))
        width = task.width if task.width > 2 else 1
        parts = min(len(positions), -(-len(own) * len(positions) * width // CELLS_AT_ONCE))
        results = []
        for part in np.array_split(positions, parts):
            # One more level than training has: that of an unknown category, which gets the mean.
            codes = [np.arange(levels[position] + 1.0) for position in part]
            encoder = TargetEncoder(codes, target_type=task.target_type, cv=folds)
            with config_context(transform_output="default", skip_parameter_validation=True):
                encoded = encoder.fit_transform(own[:, part], task.labels)
            for index, position in enumerate(part.tolist()):
                outputs = slice(index * width, (index + 1) * width)
                table = np.column_stack(encoder.encodings_[outputs])
                axes = _main_axes(table)
                self._encodings[position] = (table @ axes).astype(np.float32)
                results.append((encoded[:, outputs] @ axes).astype(np.float32))
        return results


def _centre_and_spread(column: np.ndarray) -> tuple[float, float]:
    """A median and twice the median distance from it, which wild cells do not move.

    No single value counts for more than a tenth of the rows. So neither a common code for
    "unknown" nor a mass of zeros sets the scale at which the other values are seen.
    """
    values, counts = np.unique(column, return_counts=True)
    weights = np.minimum(counts, MOST_WEIGHT_OF_A_VALUE * len(column))
    centre = _weighted_median(values, weights)
    others = values != centre
    if not others.any():
        return centre, 1.0
    return centre, 2 * _weighted_median(np.abs(values[others] - centre), weights[others])


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = values.argsort()
    totals = weights[order].cumsum()
    return float(values[order[totals.searchsorted(totals[-1] / 2)]])


def _squashed(scaled: np.ndarray) -> np.ndarray:
    """Nearly unchanged around 0, and bent towards the limit far from it, in the same order."""
    return scaled / np.hypot(1, scaled / SQUASH_LIMIT)


def _main_axes(encodings: np.ndarray) -> np.ndarray:
    """The few directions in which a category's levels (levels, classes) differ most."""
    levels, classes = encodings.shape
    if classes == 1:
        return np.ones((1, 1))
    axes = np.linalg.svd(encodings - encodings.mean(0), full_matrices=False).Vh
    return axes[: min(MOST_ENCODINGS, classes - 1, levels - 2)].T
