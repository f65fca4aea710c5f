"""The scale on which the forest's models are weighed and averaged, for each task.

Scores are (rows, outputs). For classes they are logarithms of probabilities: each model knows
only a part of the table, so a plain mean would be too unsure. For a quantity they are its mean,
which quantiles may follow.
"""

from typing import Any, Protocol

import numpy as np
from scipy.special import entr

from tabpfn_ext.contexts.classes import Classes
from tabpfn_ext.contexts.groups import Groups
from tabpfn_ext.contexts.quantities import Quantities
from tabpfn_ext.contexts.runner import Answers
from tabpfn_ext.contexts.task import NO_LEVELS
from tabpfn_ext.forest.residuals import ResidualDistributions
from tabpfn_ext.tables.targets import TargetScale

SMALLEST_PROBABILITY = 1e-5
RIDGE_GAIN = 2.0  # turns a ridge's estimate of a probability into about a logit
SURE_SHARE = 0.05  # of the held-out loss, that the rows which need no TabPFN may hold
FEWEST_UNSURE_ROWS = 256
MOST_SCORES = 3  # that one context shows, where there are many classes


class Scoring(Protocol):
    objective: dict[str, Any]  # LightGBM's
    boosting_targets: np.ndarray
    columns_shown: int  # the most score columns that a context shows
    judged_levels: np.ndarray  # of the quantiles that `losses` reads

    def __init__(self, task: Any) -> None: ...

    def ridge_targets(self) -> np.ndarray: ...

    def parts(self, ridges: list[np.ndarray], boosted: list[np.ndarray], rows: int) -> np.ndarray:
        """Stack a constant's and the models' outputs on one scale: (rows, outputs, parts)."""

    def misfit(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log-likelihood of the first training rows' weighted parts, and its slopes."""

    def joined(self, sums: np.ndarray) -> np.ndarray:
        """Turn weighted parts into scores."""

    def learn(self, held_out: np.ndarray, groups: Groups, is_boosted: bool) -> None:
        """See how far the base models' scores can be trusted."""

    def is_unsure(self, scores: np.ndarray) -> np.ndarray:
        """Mark the rows that TabPFN may improve on."""

    def as_columns(self, scores: np.ndarray) -> np.ndarray:
        """The scores as TabPFN is shown them."""

    def context(self, rows: np.ndarray, max_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """Return those of a leaf's rows that one pass can take, and mark its score columns."""

    def with_quantiles(self, scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The base models' whole answer, as scores."""

    def of_contexts(self, answers: Answers, base: np.ndarray, max_classes: int) -> np.ndarray:
        """Turn TabPFN's answers (queries, slots, size) into scores, given the base models'."""

    def losses(self, scores: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """The loss of each of these training rows."""

    def surprise(self, losses: np.ndarray) -> float:
        """Minus the log-likelihood of rows that have these losses."""

    def answers(self, scores: np.ndarray) -> np.ndarray: ...


class ClassScoring:
    judged_levels = NO_LEVELS

    def __init__(self, task: Classes) -> None:
        self._task, self.boosting_targets = task, task.labels
        many = {"objective": "multiclass", "num_class": task.width}
        self.objective: dict[str, Any] = many if task.width > 2 else {"objective": "binary"}
        self.objective["max_delta_step"] = 1.5  # or a rare class's leaves can throw a model off
        self.columns_shown = MOST_SCORES if task.width > 2 else 1
        self._prior = np.log(task.shares)
        # The rarer a class, the more a step in its probability is worth as a logit.
        self._gain = RIDGE_GAIN / np.sqrt(task.shares * (1 - task.shares) + 1e-9)

    def ridge_targets(self) -> np.ndarray:
        return self._task.as_columns(slice(None)) - self._task.shares

    def parts(self, ridges: list[np.ndarray], boosted: list[np.ndarray], rows: int) -> np.ndarray:
        if self._task.width == 2:  # LightGBM gives the second class's logit alone
            boosted = [each * [0, 1] for each in boosted]
        prior = np.broadcast_to(self._prior, (rows, len(self._prior)))
        gains = [self.joined(each) - prior for each in boosted]
        return np.stack([prior, *(self._gain * each for each in ridges), *gains], axis=-1)

    def misfit(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        scores, truth = _normalised(sums), self._task.as_columns(slice(len(sums)))
        return -(scores * truth).sum(), np.exp(scores) - truth

    def joined(self, sums: np.ndarray) -> np.ndarray:
        # Added, not clipped, so that the rows of a very unlikely class are still ranked.
        probabilities = np.exp(_normalised(sums)) + SMALLEST_PROBABILITY * self._task.shares
        return np.log(probabilities / (1 + SMALLEST_PROBABILITY))

    def learn(self, held_out: np.ndarray, groups: Groups, is_boosted: bool) -> None:
        """Find the entropy below which rows hold little loss, both expected and seen."""
        entropies = _entropies(held_out)
        order = entropies.argsort()
        sure_rows = len(order) - FEWEST_UNSURE_ROWS if len(order) > 2 * FEWEST_UNSURE_ROWS else 0
        for losses in (entropies, self.losses(held_out, slice(None))):
            within = losses[order].cumsum().searchsorted(SURE_SHARE * losses.sum())
            sure_rows = min(sure_rows, int(within))
        self._sure_below = entropies[order[sure_rows]] if sure_rows and is_boosted else -np.inf
        self._is_boosted = is_boosted

    def is_unsure(self, scores: np.ndarray) -> np.ndarray:
        return _entropies(scores) >= self._sure_below

    def as_columns(self, scores: np.ndarray) -> np.ndarray:
        probabilities = np.exp(scores).clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
        logits = np.log(probabilities / (1 - probabilities))
        return logits if self._task.width > 2 else logits[:, -1:]

    def context(self, rows: np.ndarray, max_classes: int) -> tuple[np.ndarray, np.ndarray]:
        labels = self._task.labels[rows]
        counts = np.bincount(labels, minlength=self._task.width)
        rank = (-counts).argsort(kind="stable").argsort()
        shown = (counts > 0) & (rank < MOST_SCORES) if self._task.width > 2 else np.ones(1, bool)
        return rows[rank[labels] < max_classes], shown

    def with_quantiles(self, scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return scores

    def of_contexts(self, answers: Answers, base: np.ndarray, max_classes: int) -> np.ndarray:
        """A class that a context lacks keeps the base models' ranking, and the rest is TabPFN's."""
        present, probabilities = answers.values > 0, np.exp(base[:, None])
        # A class that none of n rows has is rarer there than one in n. Boosted trees know that,
        # but ridges are too smooth to. A full context tells nothing: classes were left out of it.
        tells = (present.sum(2) < max_classes) & (not self._is_boosted)
        rows = (tells * answers.routing.lengths)[..., None]
        lacking = ~present * probabilities / (1 + rows * probabilities)
        mass = (probabilities - lacking).sum(2, keepdims=True)
        return np.log(np.where(present, answers.values * mass, lacking))

    def losses(self, scores: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return -_normalised(scores)[np.arange(len(scores)), self._task.labels[rows]]

    def surprise(self, losses: np.ndarray) -> float:
        return float(losses.sum())

    def answers(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(_normalised(scores))


def _normalised(logits: np.ndarray) -> np.ndarray:
    """scipy's `log_softmax`, which takes ten times as long on a few rows."""
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def _entropies(scores: np.ndarray) -> np.ndarray:
    return entr(np.exp(scores)).sum(1)


class QuantityScoring:
    objective: dict[str, Any] = {"objective": "l2"}  # noqa: RUF012
    columns_shown = 1
    judged_levels = np.array([0.1, 0.5, 0.9])

    def __init__(self, task: Quantities) -> None:
        self._task, warped = task, task.warp.apply(task.labels)
        self._warped_scale = TargetScale(warped.mean(), warped.std() or 1.0)
        self._mean = task.labels.mean()
        self.boosting_targets = task.labels - self._mean
        # Weights stretch an estimate away from this point. For a skewed target that must not be
        # the mean, or the many small targets would be pushed below zero.
        self._origin = task.warp.anchor if task.warp.bend else self._mean

    def ridge_targets(self) -> np.ndarray:
        """A skewed target is often a product, which a ridge finds once the target is warped."""
        warped = self._warped_scale.apply(self._task.warp.apply(self._task.labels))
        both = np.column_stack([self.boosting_targets, warped])
        return both if self._task.warp.bend else both[:, :1]

    def parts(self, ridges: list[np.ndarray], boosted: list[np.ndarray], rows: int) -> np.ndarray:
        warped = [self._warped_scale.restore(each[:, 1:]) for each in ridges if each.shape[1] > 1]
        plain = [self._mean + each[:, :1] for each in ridges]
        trees = [self._mean + each for each in boosted]
        estimates = [np.full((rows, 1), self._origin), *plain, *map(self._task.warp.undo, warped)]
        return np.stack([*estimates, *trees], axis=-1) - self._origin

    def misfit(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        errors = self._origin + sums - self._task.as_columns(slice(len(sums)))
        return self.surprise(errors**2), errors / (np.mean(errors**2) + np.finfo(float).eps)

    def joined(self, sums: np.ndarray) -> np.ndarray:
        return (self._origin + sums).clip(*self._task.bounds)

    def learn(self, held_out: np.ndarray, groups: Groups, is_boosted: bool) -> None:
        self._distributions = ResidualDistributions(held_out[:, 0], self._task, groups)
        errors = self._errors(self.with_quantiles(held_out, self.judged_levels), slice(None))
        usual = errors.mean(0) + np.finfo(float).eps
        # Where a few rows make up most of the squared error, it tells little. For normal errors
        # its square has a mean of 3.
        trust = 3 / max(3, np.square(errors[:, 0] / usual[0]).mean())
        self._loss_weights = np.array([trust, 1]) / (trust + 1) / usual

    def is_unsure(self, scores: np.ndarray) -> np.ndarray:
        return np.ones(len(scores), dtype=bool)

    def as_columns(self, scores: np.ndarray) -> np.ndarray:
        return self._task.warp.apply(scores)

    def context(self, rows: np.ndarray, max_classes: int) -> tuple[np.ndarray, np.ndarray]:
        return rows, np.ones(1, dtype=bool)

    def with_quantiles(self, scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self._distributions.answers(scores[:, 0], levels)

    def of_contexts(self, answers: Answers, base: np.ndarray, max_classes: int) -> np.ndarray:
        return answers.values

    def losses(self, scores: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """The mean's squared error and the quantiles' pinball loss, in one number."""
        return self._errors(scores, rows) @ self._loss_weights

    def surprise(self, losses: np.ndarray) -> float:
        return losses.size / 2 * np.log(losses.mean() + np.finfo(float).eps)

    def answers(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def _errors(self, scores: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        targets, warp, levels = self._task.as_columns(rows), self._task.warp, self.judged_levels
        # Warped, so that the quantiles of a skewed target count at its small end too.
        misses = warp.apply(targets) - warp.apply(scores[:, 1:])
        pinball = np.maximum(levels * misses, (levels - 1) * misses).sum(1)
        return np.column_stack([np.square(targets[:, 0] - scores[:, 0]), pinball])
