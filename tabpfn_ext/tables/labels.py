"""Checking what is to be predicted: class labels, or a regressor's targets."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import type_of_target

MAX_CLASSES = 100
# So many rows, and such a share of all, must hold the lowest target for it to count as a floor.
FLOOR_ROWS, FLOOR_SHARE = 5, 0.02


def encode_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each label's position among them."""
    if y is None:
        raise ValueError("The classifier requires y to be passed, but the target y is None.")
    # Through numpy first: scikit-learn would turn nullable integers and booleans into floats.
    labels = column_or_1d(np.asarray(y), warn=True)
    if missing := int(pd.isna(labels).sum()):
        raise ValueError(f"y contains NaN: {missing} rows have no label. Drop them first.")
    if labels.dtype == object:
        labels = pd.Series(labels, dtype=object).infer_objects().to_numpy()
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError("y mixes text and numbers; give all labels one type.")
    if type_of_target(labels, input_name="y", raise_unknown=True) == "continuous":
        raise ValueError("Unknown label type: y is continuous. Use a regressor.")
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES}. "
            "If it is a quantity, use a regressor."
        )
    return classes, codes


def class_count(labels: np.ndarray) -> int:
    """The number of classes among codes from `encode_labels`, or 0 for a regressor's targets."""
    return 0 if is_regression(labels) else int(labels.max()) + 1


def is_regression(labels: np.ndarray) -> bool:
    """Inside the estimators, targets are floats and class codes are integers."""
    return labels.dtype.kind == "f"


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


def evident_bounds(targets: np.ndarray) -> tuple[float, float]:
    """The floor and the ceiling that the targets show, or infinities.

    A predicted distribution is smooth, so by itself it would give prices and counts an interval
    that starts below zero, and ratings one that ends above the scale.
    """
    return _floor(targets), 0.0 - _floor(-targets)  # a plain minus would turn 0.0 into -0.0


def _floor(targets: np.ndarray) -> float:
    lowest = float(targets.min())
    if (targets == lowest).sum() >= max(FLOOR_ROWS, FLOOR_SHARE * len(targets)):
        return lowest
    return 0.0 if lowest >= 0 else -np.inf


def class_weights(class_weight: Any, classes: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    """Return each class's weight for scikit-learn's `class_weight`, or None if there is none."""
    if class_weight is None:
        return None
    weights = compute_class_weight(class_weight, classes=classes, y=classes[codes])
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError("class_weight needs finite weights of 0 or more, with one above 0.")
    return weights / weights.max()


def subsample(labels: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """Return at most `limit` random rows in their order, with one of every class at least."""
    if len(labels) <= limit:
        return np.arange(len(labels))
    order = np.random.default_rng(seed).permutation(len(labels))
    if is_regression(labels):
        return np.sort(order[:limit])
    first_of_class = np.zeros(len(labels), dtype=bool)
    first_of_class[np.unique(labels[order], return_index=True)[1]] = True
    ranked = np.concatenate([order[first_of_class], order[~first_of_class]])
    return np.sort(ranked[: max(limit, first_of_class.sum())])
