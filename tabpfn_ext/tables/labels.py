"""Class labels: checking, numbering and weighting them, and telling them from targets."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import type_of_target

MAX_CLASSES = 100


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
