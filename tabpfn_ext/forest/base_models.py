"""The base models, boosted trees and kernel ridges, joined by weights from held-out rows."""

import numpy as np
from scipy.optimize import minimize

from tabpfn_ext.backbone.progress import Advance
from tabpfn_ext.contexts.training import Training
from tabpfn_ext.forest.boosting import BoostedFolds
from tabpfn_ext.forest.clock import Clock
from tabpfn_ext.forest.ridge import KernelRidge
from tabpfn_ext.forest.scoring import Scoring

FOLDS = 3
# A wide ridge on all columns alike, and a sharp one on those that matter.
RIDGES = ({"focus": 0.0, "sharpness": 1.0}, {"focus": 0.5, "sharpness": 4.0})
RIDGE_TIME_SHARE = 0.15  # of the time that is left under a limit, for all but the last ridge
PULL = 0.5  # in nats, towards even weights, which decide where there are few rows
MOST_WEIGHING_ROWS = 20_000


class BaseModels:
    """`held_out` has each training row's scores from models that never saw its label."""

    def __init__(
        self,
        training: Training,
        scoring: Scoring,
        relevance: np.ndarray,
        boosting: bool,
        clock: Clock,
        advance: Advance,
    ) -> None:
        self._scoring, folds = scoring, training.groups.folds(FOLDS)
        self._ridges: list[KernelRidge] = []
        self._boosted: list[BoostedFolds] = []
        if training.is_learnable:
            targets = scoring.ridge_targets()
            for_ridges = clock.part(RIDGE_TIME_SHARE)
            for shape in RIDGES:
                self._ridges.append(KernelRidge(training, targets, folds, relevance, **shape))
                if for_ridges.is_over():
                    break
            if boosting:
                self._boosted = [BoostedFolds(training, scoring, folds, relevance, clock, advance)]
        parts = scoring.parts(
            [ridge.held_out for ridge in self._ridges],
            [trees.held_out for trees in self._boosted],
            len(folds),
        )
        self._weights = self._best_weights(parts[:MOST_WEIGHING_ROWS])
        self.held_out = scoring.joined(parts @ self._weights)

    def predict(self, features: np.ndarray) -> np.ndarray:
        parts = self._scoring.parts(
            [ridge.predict(features) for ridge in self._ridges],
            [trees.predict(features) for trees in self._boosted],
            len(features),
        )
        return self._scoring.joined(parts @ self._weights)

    def _best_weights(self, parts: np.ndarray) -> np.ndarray:
        # The parts are a constant, the ridges', and the boosted trees', which start with half.
        boosted = len(self._boosted)
        ridges = parts.shape[2] - 1 - boosted
        even = np.array([1, *[1 / (ridges + ridges * boosted or 1)] * ridges, *[0.5] * boosted])

        def misfit(weights: np.ndarray) -> tuple[float, np.ndarray]:
            value, slopes = self._scoring.misfit(parts @ weights)
            away = weights - even
            slopes = np.tensordot(slopes, parts) + 2 * PULL * away
            return (value + PULL * away @ away) / len(parts), slopes / len(parts)

        # Not L-BFGS, which can stop far from the best weights where the parts are nearly equal.
        bounds = [(0, None)] * len(even)
        return minimize(misfit, even, jac=True, bounds=bounds, method="SLSQP", tol=1e-8).x
