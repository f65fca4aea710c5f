"""The errors that exit rules reason about, for probabilities (rows, classes)."""

import numpy as np
from scipy.stats import rankdata


def auc_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """One minus the macro one-vs-rest AUC, over the classes that have one; NaN if none has."""
    positive = labels[:, None] == np.arange(probabilities.shape[1])
    counts = positive.sum(0)
    pairs = counts * (len(labels) - counts)
    if not pairs.any():
        return np.nan
    wins = (rankdata(probabilities, axis=0) * positive).sum(0) - counts * (counts + 1) / 2
    return 1 - float(np.mean(wins[pairs > 0] / pairs[pairs > 0]))


def brier(probabilities: np.ndarray, labels: np.ndarray) -> float:
    truth = labels[:, None] == np.arange(probabilities.shape[1])
    return float(np.square(probabilities - truth).sum(1).mean())
