"""A regressor's targets: checking them, their scale, and their bounds."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d

# So many rows, and such a share of all, must hold the lowest target for it to count as a floor.
FLOOR_ROWS, FLOOR_SHARE = 5, 0.02


def checked_targets(y: Any) -> np.ndarray:
    """Return a regressor's targets as finite float64 numbers."""
    if y is None:
        raise ValueError("The regressor requires y to be passed, but the target y is None.")
    targets = column_or_1d(np.asarray(y), warn=True)
    if missing := int(pd.isna(targets).sum()):
        raise ValueError(f"y contains NaN: {missing} rows have no target. Drop them first.")
    return check_array(targets, ensure_2d=False, dtype=np.float64, input_name="y")


class TargetScale(NamedTuple):
    """Brings targets of any size to about 1, where trees and sums of squares can resolve them."""

    centre: float
    unit: float

    @classmethod
    def of(cls, targets: np.ndarray) -> "TargetScale":
        centre = float(np.quantile(targets, 0.5, method="lower"))
        largest = float(np.abs(targets - centre).max()) or 1.0
        # Divided before squaring, since the square of a huge target overflows.
        return cls(centre, largest * (float(((targets - centre) / largest).std()) or 1.0))

    def apply(self, targets: np.ndarray) -> np.ndarray:
        return (targets - self.centre) / self.unit

    def restore(self, scaled: np.ndarray) -> np.ndarray:
        return self.centre + self.unit * scaled


class ExtremeTargetScaler(BaseEstimator):
    """Scales only those targets that scikit-learn's trees cannot resolve, and leaves the rest.

    The trees take differences of sums of squares, and stop at a fixed, tiny variance. So they would
    not split concentrations of 1e-9, nor times that lie minutes apart but decades from zero.
    """

    def fit(self, targets: np.ndarray) -> Self:
        scale = TargetScale.of(targets)
        is_ordinary = 1e-4 < scale.unit < 1e100 and abs(scale.centre) < 1e4 * scale.unit
        self.scale_ = TargetScale(0.0, 1.0) if is_ordinary else scale
        return self

    def transform(self, targets: np.ndarray) -> np.ndarray:
        return self.scale_.apply(targets)

    def inverse_transform(self, scaled: np.ndarray) -> np.ndarray:
        return self.scale_.restore(scaled)


def evident_bounds(targets: np.ndarray) -> tuple[float, float]:
    """The floor and the ceiling that the targets show, or infinities.

    A predicted distribution is smooth, so by itself it would give prices and counts an interval
    that starts below zero, and ratings one that ends above the scale. A floor is a lowest target
    that many rows hold or else, where no target is negative, half of the lowest.
    """
    return _floor(targets), 0.0 - _floor(-targets)  # a plain minus would turn 0.0 into -0.0


def _floor(targets: np.ndarray) -> float:
    lowest = float(targets.min())
    if (targets == lowest).sum() >= max(FLOOR_ROWS, FLOOR_SHARE * len(targets)):
        return lowest
    return lowest / 2 if lowest >= 0 else -np.inf
