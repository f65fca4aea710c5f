"""TabPFN's part: it answers the unsure rows again, from their leaves in randomised trees."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.backbone.progress import Advance
from tabpfn_ext.contexts.routing import Routing
from tabpfn_ext.contexts.runner import ContextRunner, Exit
from tabpfn_ext.contexts.training import Training
from tabpfn_ext.contexts.trees import draw_seeds
from tabpfn_ext.early_exit.heads import Heads
from tabpfn_ext.forest.clock import Clock
from tabpfn_ext.forest.design import Design
from tabpfn_ext.forest.leaves import Forest, LeafTree
from tabpfn_ext.forest.scoring import Scoring
from tabpfn_ext.forest.share import HeldOutAnswers

HELD_OUT_ROWS = 1_000  # by each tree, but between a 32nd and an eighth of the rows
STEP_SECONDS = 0.05  # of TabPFN's work, between two looks at the clock
TIME_SHARE = 0.95  # of a time limit, after which no further leaf is run


class _Trial(NamedTuple):
    """A new context, and the held-out rows that reach it."""

    context: int
    rows: int
    held: np.ndarray


class Refiner:
    """`scores` are the base models' for the training rows, and contexts show them as columns."""

    def __init__(
        self,
        training: Training,
        scores: np.ndarray,
        scoring: Scoring,
        design: Design,
        heads: Heads | None,
    ) -> None:
        self._scoring, self._design, self._heads = scoring, design, heads
        self.forest, self.base_share = Forest(), 1.0
        self._unsure = np.flatnonzero(scoring.is_unsure(scores))
        features = self._shown(training.features, scores)
        levels = np.pad(training.levels, (0, features.shape[1] - len(training.levels)))
        self._table = training._replace(features=features, levels=levels)
        self._runner: ContextRunner | None = None

    def grow(
        self,
        training: Training,
        scores: np.ndarray,
        columns_by_tree: np.ndarray,
        budget: Budget,
        clock: Clock,
        advance: Advance,
    ) -> None:
        """Add trees while they pay. Each keeps a fold out of its leaves, and is judged on that."""
        design, self.forest = self._design, Forest()
        levels = self._scoring.judged_levels
        base = self._scoring.with_quantiles(scores, levels)
        held_out = HeldOutAnswers(self._scoring, base)
        waiting: list[_Trial] = []

        def run_waiting() -> None:
            rows = np.concatenate([trial.held for trial in waiting])
            routes = np.concatenate([np.full(len(each.held), each.context) for each in waiting])
            if len(rows):
                shown = self._table.features[rows]
                held_out.add(rows, self._ask(shown, routes[:, None], base[rows], levels, budget))
            advance(sum(trial.rows for trial in waiting) / (design.trees * design.covered_rows))
            waiting.clear()

        for number, seed in enumerate(draw_seeds(training.seed, design.trees)):
            if clock.is_past(TIME_SHARE) or (design.may_stop and not held_out.promise_gain(number)):
                break
            for trial in self._add_tree(training, base, columns_by_tree[number], seed, budget):
                waiting.append(trial)
                if sum(each.rows for each in waiting) * design.row_seconds > STEP_SECONDS:
                    run_waiting()
                    if clock.is_past(TIME_SHARE):
                        break
        if waiting:
            run_waiting()
        self.base_share = held_out.base_share() if self.forest.trees else 1.0

    def blend(
        self, features: np.ndarray, scores: np.ndarray, levels: np.ndarray, budget: Budget
    ) -> np.ndarray:
        """Return the base models' answers as scores, moved towards TabPFN's where it is asked."""
        blend = self._scoring.with_quantiles(scores, levels).copy()
        routes = self.forest.routes(features)
        asking = np.flatnonzero(self._scoring.is_unsure(scores) & (routes >= 0).any(1))
        if len(asking):
            shown, base = self._shown(features[asking], scores[asking]), blend[asking]
            refined = self._ask(shown, routes[asking], base, levels, budget)
            blend[asking] = self.base_share * base + (1 - self.base_share) * refined
        return blend

    def row_weights(self, features: np.ndarray) -> sparse.csr_array:
        routes = self.forest.routes(features)
        asking = np.flatnonzero((routes >= 0).any(1))
        if not len(asking):
            return sparse.csr_array((len(features), len(self._table.originals)))
        selection = self.forest.selection(routes[asking])
        routing = Routing.of(selection, len(asking), self._table, self._design.trees)
        return sparse.csr_array(sparse.eye(len(features)))[:, asking] @ routing.row_weights(
            self._table
        )

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_runner": None}

    def _add_tree(
        self, training: Training, base: np.ndarray, columns: np.ndarray, seed: int, budget: Budget
    ) -> Iterator[_Trial]:
        """Make contexts of a new tree's leaves, one by one. The easiest come last, if at all."""
        scoring, unsure = self._scoring, self._unsure
        fold_count = int(np.clip(len(unsure) // HELD_OUT_ROWS, 8, 32))
        folds = training.groups.folds(fold_count)[unsure]
        is_held = (folds == len(self.forest.trees) % fold_count) & (np.ptp(folds) > 0)
        held, rows = unsure[is_held], training.groups.thinned(unsure[~is_held], seed)
        tree = LeafTree(training, rows, self._design.context_rows, seed)
        self.forest.add_tree(tree)
        held_leaves, losses = (
            tree.leaves_of(training.features[held]),
            scoring.losses(base, slice(None)),
        )
        covered = 0
        for leaf in sorted(tree.rows, key=lambda each: -losses[tree.rows[each]].mean()):
            own, score_columns = scoring.context(tree.rows[leaf], budget.network.max_classes)
            context = self.forest.add_context(leaf, own, np.append(columns, score_columns))
            yield _Trial(context, len(own), held[held_leaves == leaf])
            if (covered := covered + len(own)) >= self._design.covered_rows:
                return

    def _shown(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.hstack([features, self._scoring.as_columns(scores)], dtype=np.float32)

    def _ask(
        self,
        shown: np.ndarray,
        routes: np.ndarray,
        base: np.ndarray,
        levels: np.ndarray,
        budget: Budget,
    ) -> np.ndarray:
        """Return TabPFN's scores, as the mean over each query's leaves."""
        if self._runner is None or self._runner.budget != budget:  # unpickled, or short of memory
            depth = self._design.depth
            early_exit = Exit(self._heads, lambda labels: depth) if self._heads else None
            self._runner = ContextRunner(self._table, self._design.trees, budget, True, early_exit)
        answers = self._runner.predict(self.forest.selection(routes), shown, levels)
        return answers.routing.mean(self._scoring.of_contexts(answers.values, base))
