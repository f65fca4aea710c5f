"""Combining the trees' contexts with each other, and with the boosted trees' own estimate.

An estimate is class probabilities (rows, classes), or a regressor's mean (rows, 1).
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import log_expit, logit, softmax

from tabpfn_ext.localization.predictor import Answers
from tabpfn_ext.localization.warp import Warp
from tabpfn_ext.tables.labels import is_regression

SMALLEST_PROBABILITY = 1e-5
MOST_SCORES = 6  # that one context shows, where there are many classes


def pooled(answers: Answers, labels: np.ndarray) -> np.ndarray:
    """Average each query's answers: a regressor's means as they are, probabilities as logarithms.

    Each tree knows only some of the columns and rows, so a plain mean would be too unsure.
    """
    if is_regression(labels):
        return answers.mean()
    return softmax(answers.routing.mean(_log(answers.values)), axis=1)


def losses(estimates: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's log loss or, for regression, its squared error."""
    if is_regression(labels):
        return np.square(estimates[:, 0] - labels)
    return -_log(estimates[np.arange(len(labels)), labels])


class ScoreColumns(NamedTuple):
    """The boosted trees' estimate as the table's last columns: a warped target, or log-odds."""

    classes: int  # 0 for regression
    warp: Warp = Warp()

    @property
    def width(self) -> int:
        return self.classes if self.classes > 2 else 1

    def of(self, estimates: np.ndarray) -> np.ndarray:
        if self.classes:
            estimates = logit(estimates.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))
        else:
            estimates = self.warp.apply(torch.from_numpy(estimates)).numpy()
        return estimates[:, -self.width :].astype(np.float32)

    def shown_in(self, contexts: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
        """Mark the scores (contexts, width) of each context's most frequent classes."""
        if self.width == 1:
            return np.ones((len(contexts), 1), dtype=bool)
        counts = np.stack([np.bincount(labels[rows], minlength=self.width) for rows in contexts])
        return (counts > 0) & ((-counts).argsort(axis=1, kind="stable").argsort(1) < MOST_SCORES)

    def blend(self, estimates: np.ndarray, features: np.ndarray, share: float) -> np.ndarray:
        """Move TabPFN's estimates by `share` towards the boosted trees', read from `features`."""
        scores = features[:, -self.width :].astype(np.float64)
        if not self.classes:
            boosted = self.warp.undo(torch.from_numpy(scores)).numpy()
            return (1 - share) * estimates + share * boosted
        if self.classes == 2:
            scores = np.column_stack([-scores, scores])
        return softmax((1 - share) * _log(estimates) + share * log_expit(scores), axis=1)


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.clip(1e-15))
