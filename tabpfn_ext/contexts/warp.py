"""Skewed and long-tailed targets, drawn in for the backbone.

Standardised as they are, a few very large targets would squeeze all the others into one bucket.
"""

from typing import NamedTuple

import numpy as np

BEND_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9, 1.0)  # of the targets' distances from the anchor
LEAST_GAIN = 0.2  # in log-likelihood per row; below it, targets stay as they are
REACH = float(np.log(2))  # answers go at most about twice as far from the anchor as any target


class Warp(NamedTuple):
    """`asinh((target - anchor) / bend)`: straight near the anchor, and a logarithm far from it.

    The default, with no bend, changes nothing.
    """

    anchor: float = 0.0
    bend: float | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)  # of warped values

    @classmethod
    def of(cls, targets: np.ndarray) -> "Warp":
        """Choose the warp under which the targets look most like a normal sample."""
        if targets.min() == targets.max():
            return cls()
        best, best_likelihood = cls(), LEAST_GAIN - np.log(targets.std())
        # Anchored at an end, it draws in one tail. Anchored in the middle, it draws in both.
        for anchor in np.quantile(targets, [0, 0.5, 1], method="lower").tolist():
            offsets = targets - anchor
            for bend in np.quantile(np.abs(offsets[offsets != 0]), BEND_QUANTILES).tolist():
                warped = np.arcsinh(offsets / bend)
                likelihood = -np.log(warped.std()) - np.log(np.hypot(offsets, bend)).mean()
                if likelihood > best_likelihood:
                    limits = float(warped.min()) - REACH, float(warped.max()) + REACH
                    best, best_likelihood = cls(anchor, bend, limits), likelihood
        return best

    def apply(self, targets: np.ndarray) -> np.ndarray:
        if self.bend is None:
            return targets
        return np.arcsinh((targets - self.anchor) / self.bend).clip(*self.limits)

    def undo(self, warped: np.ndarray) -> np.ndarray:
        """The limits keep the outermost buckets, which are never quite empty, out of a mean."""
        if self.bend is None:
            return warped
        return self.anchor + self.bend * np.sinh(warped.clip(*self.limits))
