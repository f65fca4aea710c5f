"""The task of regression. `Task` and `Coding` describe the methods.

Answers are averaged number by number. The mean of several distributions' quantiles is itself a
distribution's, and its mean is the mean of their means, so an average is still one distribution.
"""

import functools
from typing import Any, Self

import numpy as np
import torch
from sklearn.tree import DecisionTreeRegressor
from torch import Tensor

from tabpfn_ext.backbone.buckets import Buckets
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.contexts.warp import Warp
from tabpfn_ext.tables.targets import TargetScale, evident_bounds

WILD = 10  # times the distance from the median that all but a handful of targets keep within
MOST_WILD_ROWS, MOST_WILD_SHARE = 10, 0.01  # more are a kind of row that a model can learn
TILTS = np.linspace(-0.8, 0.8, 33)


class Quantities:
    tree_type = DecisionTreeRegressor
    target_type = "continuous"
    width = 1

    def __init__(self, labels: np.ndarray) -> None:
        self._users_targets, self._users_bounds = labels, evident_bounds(labels)
        # One wild value must not throw a model off, so models learn from tamed targets. What that
        # takes from the total comes back in every mean, as a far tail of its distribution.
        tamed = _tamed(labels)
        self._scale, self._far_tail = TargetScale.of(tamed), (labels - tamed).mean()
        self.labels = self._scale.apply(tamed)
        self.bounds = self._scale.apply(np.array(self._users_bounds))
        self.varies = bool(np.ptp(self.labels))
        self.warp = Warp.of(self.labels)
        self._stretch = 0.0  # the share by which answers move away from the warp's anchor

    @property
    def has_one_long_tail(self) -> bool:
        ends = self.labels.min(), self.labels.max()
        return self.warp.bend is not None and self.warp.anchor in ends

    def match_total(self, means: np.ndarray) -> None:
        """Stretch later answers, such that these means of random rows would match the targets'."""
        if found := means.mean() - self.warp.anchor:
            self._stretch = (self.labels.mean() - self.warp.anchor) / found - 1

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self._users_targets[rows])

    def as_columns(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.labels[rows, None]

    def coding(
        self, rows: np.ndarray, class_order: np.ndarray, network: Network
    ) -> "QuantityCoding":
        return QuantityCoding(self.labels[rows], self, _buckets_from(network.borders))

    def cells_for_one_pass(self, rows: slice, network: Network) -> Tensor:
        targets = self.labels[rows]
        return torch.from_numpy((targets - targets.mean()) / (targets.std() or 1)).float()

    def answers_of(
        self, estimator: Any, features: np.ndarray, rows: np.ndarray, queries: np.ndarray
    ) -> np.ndarray:
        means = estimator.fit(features, self._users_targets[rows]).predict(queries)
        return self._scale.apply(np.reshape(means, (-1, 1)).astype(float) - self._far_tail)

    def completed(self, answers: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return answers

    def restored(self, answers: np.ndarray) -> np.ndarray:
        answers = answers + self._stretch * (answers - self.warp.anchor)
        # Rounding must not lift an answer off a floor that many targets lie on, nor push it below.
        restored = self._scale.restore(answers)
        for bound, users_bound in zip(self.bounds, self._users_bounds, strict=True):
            restored[np.abs(answers - bound) < 1e-12 * abs(bound)] = users_bound
        restored[:, 0] += self._far_tail
        return restored.clip(*self._users_bounds)


@functools.lru_cache(maxsize=1)
def _buckets_from(borders: Tensor) -> Buckets:
    return Buckets(borders)


def _tamed(targets: np.ndarray) -> np.ndarray:
    median = np.quantile(targets, 0.5, method="lower")
    distances = np.sort(np.abs(targets[targets != median] - median))[::-1]
    handful = int(np.clip(MOST_WILD_SHARE * len(distances), 1, MOST_WILD_ROWS))
    reach = WILD * distances[handful] if len(distances) > handful else np.inf
    return targets.clip(median - reach, median + reach)


class QuantityCoding:
    """Each context standardises its own warped targets."""

    def __init__(self, targets: np.ndarray, task: Quantities, buckets: Buckets) -> None:
        self._targets, self._task, self._buckets = targets, task, buckets
        warped = task.warp.apply(targets)
        self._centre, self._spread = warped.mean(), warped.std()
        self.label_cells = []
        if np.ptp(warped):
            self.label_cells = [torch.from_numpy((warped - self._centre) / self._spread).float()]
        self.needs_calibration = task.warp.bend is not None
        self._totals = np.zeros(len(TILTS))  # of the own rows' means, under each tilt
        self._tilt = 0.0

    def calibrate(self, logits: list[Tensor]) -> None:
        """Tilt the distributions so that the means of the context's own rows add up to their total.

        Undoing the warp magnifies any error in the tail, so the means can be off by half. A tilt
        both makes high buckets likelier, which moves a wide distribution, and raises their values,
        which moves a narrow one. So it stays slight, and hardly moves a median.
        """
        factors = torch.from_numpy(np.exp(self._positions()[:, None] * TILTS))
        values = torch.from_numpy(self._as_targets(self._buckets.means.numpy()[:, None], TILTS))
        probabilities = logits[0].double().softmax(1)
        means = probabilities @ (factors * values) / (probabilities @ factors)
        self._totals += means.sum(0).numpy()
        self._tilt = np.interp(self._targets.sum(), self._totals, TILTS)

    def answers(self, logits: list[Tensor], levels: np.ndarray) -> np.ndarray:
        added_logits, values = self._tilted_buckets
        probabilities = (logits[0].double() + added_logits).softmax(1)
        means = (probabilities @ values).numpy()[:, None]
        if not len(levels):
            return means
        quantiles = self._buckets.quantiles(probabilities, torch.tensor(levels))
        return np.column_stack([means, self._as_targets(quantiles.numpy(), self._tilt)])

    def answer_from_labels(self, levels: np.ndarray) -> np.ndarray:
        first = self._targets[0]  # starting from it keeps a constant exact
        return np.append(first + (self._targets - first).mean(), np.quantile(self._targets, levels))

    @functools.cached_property
    def _tilted_buckets(self) -> tuple[Tensor, Tensor]:
        """What is added to each bucket's logit, and the target that the bucket stands for."""
        values = self._as_targets(self._buckets.means.numpy(), self._tilt)
        return torch.from_numpy(self._tilt * self._positions()), torch.from_numpy(values)

    def _positions(self) -> np.ndarray:
        """Each bucket's standardised target, as far as the warp reaches."""
        limits = (np.array(self._task.warp.limits) - self._centre) / (self._spread or 1)
        return self._buckets.means.numpy().clip(*limits)

    def _as_targets(self, standardised: np.ndarray, tilt: np.ndarray | float) -> np.ndarray:
        warped = self._centre + self._spread * standardised
        raised = warped + tilt * np.tanh(np.abs(warped))  # not at the anchor, so that 0 stays 0
        return self._task.warp.undo(raised).clip(*self._task.bounds)
