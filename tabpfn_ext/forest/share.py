"""What held-out rows say about TabPFN's answers: the share that they earn, and their gain."""

import numpy as np

from tabpfn_ext.forest.scoring import Scoring

SHARES = np.linspace(0, 1, 21)
FEWEST_ROWS = 100  # that can show that more trees would not pay
PULL = 4.0  # in nats, towards an even share, which decides where there are few rows
LEAST_GAIN = 0.005  # as a share of the loss, that one more tree should promise


class HeldOutAnswers:
    """Trees keep a few rows out of their contexts, so the forest is judged as it grows."""

    def __init__(self, scoring: Scoring, base_scores: np.ndarray) -> None:
        self._scoring, self._base_scores = scoring, base_scores
        self._totals, self._counts = np.zeros_like(base_scores), np.zeros(len(base_scores))

    def add(self, rows: np.ndarray, scores: np.ndarray) -> None:
        np.add.at(self._totals, rows, scores)
        np.add.at(self._counts, rows, 1)

    def base_share(self) -> float:
        """The base models' share in the answer: the mean of those shares that fit the rows."""
        surprises = PULL * np.square(SHARES - 0.5)
        if self._counts.any():
            surprises += list(map(self._scoring.surprise, self._losses(SHARES)))
        # Rounded, since even a hundredth of an answer that is far off would swamp a small target.
        return round(float(np.average(SHARES, weights=np.exp(surprises.min() - surprises))), 1)

    def promise_gain(self, trees: int) -> bool:
        """Whether the gain of these trees, taken hopefully, is worth another. Each adds less."""
        if np.count_nonzero(self._counts) < FEWEST_ROWS:
            return True
        alone, blended = self._losses(np.array([1, self.base_share()]))
        gains = alone - blended
        hope = gains.mean() + gains.std() / len(gains) ** 0.5
        return bool(hope / trees > LEAST_GAIN * alone.mean())

    def _losses(self, shares: np.ndarray) -> np.ndarray:
        """The loss of each held-out row under each share: (shares, rows)."""
        rows, shares = np.flatnonzero(self._counts), shares[:, None, None]
        scores = self._totals[rows] / self._counts[rows, None]
        blends = np.concatenate(shares * self._base_scores[rows] + (1 - shares) * scores)
        return self._scoring.losses(blends, np.tile(rows, len(shares))).reshape(len(shares), -1)
