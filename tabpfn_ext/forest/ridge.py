"""A kernel ridge, for the smooth signal that is spread over many columns.

Trees follow such a signal only in steps, and a context shows too few columns to see it.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from tabpfn_ext.contexts.relevance import most_relevant
from tabpfn_ext.contexts.training import Training

MOST_ROWS, MOST_COLUMNS, MOST_LANDMARKS = 20_000, 256, 512
MOST_LEVELS = 32  # a category with more is known by its target encoding
STRENGTHS = (0.01, 0.15, 2.5, 40)
LINEAR_WEIGHT = 0.1  # of the columns themselves, beside the similarities
ROWS_AT_ONCE = 1_024


class KernelRidge:
    """A ridge on the columns, and on a row's similarity to some training rows, the landmarks.

    `focus` is the power of its relevance by which a column counts in distances, and `sharpness`
    says how fast similarity falls. `held_out` has each training row's estimate of its `targets`
    (rows, outputs), from a ridge without it.
    """

    def __init__(
        self,
        training: Training,
        targets: np.ndarray,
        folds: np.ndarray,
        relevance: np.ndarray,
        focus: float,
        sharpness: float,
    ) -> None:
        features, rest = np.split(training.features, [MOST_ROWS])
        self._choose_inputs(features, training.levels, relevance)
        self._weights = relevance[self._columns] ** focus
        count = min(len(features), MOST_LANDMARKS, round(12 * len(features) ** 0.5))
        landmarks = self._inputs(features[:count]) * self._weights
        mean_squared_distance = 2 * landmarks.var(0).sum() or 1.0
        self._weights *= (sharpness / mean_squared_distance) ** 0.5
        self._landmarks = landmarks * (sharpness / mean_squared_distance) ** 0.5
        self._landmark_norms = np.square(self._landmarks).sum(1)

        own = slice(len(features))
        self._coefficients, held_out = self._solve(features, targets[own], folds[own])
        self.held_out = np.vstack([held_out, self.predict(rest)]) if len(rest) else held_out

    def predict(self, features: np.ndarray) -> np.ndarray:
        parts = (features[at : at + ROWS_AT_ONCE] for at in range(0, len(features), ROWS_AT_ONCE))
        return np.vstack([self._basis(part) @ self._coefficients for part in parts])

    def _choose_inputs(
        self, features: np.ndarray, levels: np.ndarray, relevance: np.ndarray
    ) -> None:
        """A number is one input, standardised. A category has an input of 0 or 1 for each level."""
        inputs = np.where(levels > 2, levels * (levels <= MOST_LEVELS), 1)
        columns = np.arange(len(levels)).repeat(inputs)
        level = np.concatenate([np.arange(count) for count in inputs])
        kept = most_relevant(relevance[columns], MOST_COLUMNS)
        self._columns, self._level = columns[kept], level[kept]
        self._is_level = levels[self._columns] > 2
        values = features[:, self._columns].astype(float)
        self._centre = values.mean(0)
        self._spread = values.std(0).clip(np.where(levels[self._columns], 0.5, 1e-9))
        self._spread[np.ptp(values, axis=0) == 0] = np.inf

    def _inputs(self, features: np.ndarray) -> np.ndarray:
        values = features[:, self._columns]
        return np.where(
            self._is_level, values == self._level, (values - self._centre) / self._spread
        )

    def _basis(self, features: np.ndarray) -> np.ndarray:
        inputs = self._inputs(features)
        points = inputs * self._weights
        closeness = 2 * points @ self._landmarks.T
        closeness -= self._landmark_norms
        closeness -= np.square(points).sum(1, keepdims=True)
        constant = np.ones((len(features), 1))
        return np.hstack([np.exp(closeness, out=closeness), LINEAR_WEIGHT * inputs, constant])

    def _solve(
        self, features: np.ndarray, targets: np.ndarray, folds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients at the best strength, and the held-out estimates."""
        count = len(self._landmarks)
        penalty = np.diag(np.where(np.arange(count + len(self._columns) + 1) < count, 1e-4, 0.01))
        penalty[:count, :count] += self._basis(features[:count])[:, :count]
        rows = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        bases = [self._basis(features[held]) for held in rows]
        grams = [basis.T @ basis for basis in bases]
        moments = [basis.T @ targets[held] for basis, held in zip(bases, rows, strict=True)]
        gram, moment = np.sum(grams, axis=0), np.sum(moments, axis=0)

        def solved(gram: np.ndarray, moment: np.ndarray, strength: float) -> np.ndarray:
            factor = cho_factor(gram + strength * penalty, overwrite_a=True, check_finite=False)
            return cho_solve(factor, moment, check_finite=False)

        held_out = np.zeros((len(STRENGTHS), *targets.shape))
        for fold, held in enumerate(rows):
            others = gram - grams[fold], moment - moments[fold]  # the table's sums, less the fold's
            for estimates, strength in zip(held_out, STRENGTHS, strict=True):
                estimates[held] = bases[fold] @ solved(*others, strength)
        best = np.square(held_out - targets).sum((1, 2)).argmin()
        return solved(gram, moment, STRENGTHS[best]), held_out[best]
