"""What held-out rows say about TabPFN's answers: the share that they earn, and their gain."""

import numpy as np

from tabpfn_ext.forest.scoring import Scoring

SHARES = np.linspace(0, 1, 21)
FEWEST_ROWS = 100  # that can show that more trees would not pay
PULL = 4.0  # in nats, towards an even share, which decides where there are few rows
LEAST_GAIN = 0.005  # as a share of the loss, that one more tree should promise


class HeldOutAnswers:
    """Each tree keeps a few rows out of its contexts, so the forest is judged as it grows."""

    def __init__(self, scoring: Scoring, base_scores: np.ndarray) -> None:
        self._scoring, self._base_scores = scoring, base_scores
        self._losses = np.zeros((len(SHARES), 0))  # of each held-out row, under each share

    def add(self, rows: np.ndarray, scores: np.ndarray) -> None:
        shares = SHARES[:, None, None]
        blends = np.concatenate(shares * self._base_scores[rows] + (1 - shares) * scores)
        losses = self._scoring.losses(blends, np.tile(rows, len(SHARES)))
        self._losses = np.hstack([self._losses, losses.reshape(len(SHARES), -1)])

    def base_share(self) -> float:
        """The base models' share in the answer: the mean of those shares that fit the rows."""
        surprises = PULL * np.square(SHARES - 0.5)
        if self._losses.size:
            surprises += list(map(self._scoring.surprise, self._losses))
        return round(float(np.average(SHARES, weights=np.exp(surprises.min() - surprises))), 3)

    def promise_gain(self, trees: int) -> bool:
        """Whether the gain of these trees, taken hopefully, is worth another. Each adds less."""
        alone = self._losses[-1]
        if len(alone) < FEWEST_ROWS:
            return True
        gains = alone - self._losses[np.abs(SHARES - self.base_share()).argmin()]
        hope = gains.mean() + gains.std() / len(gains) ** 0.5
        return bool(hope / trees > LEAST_GAIN * alone.mean())
