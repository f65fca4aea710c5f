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

JUDGING_ROWS = 500  # to hold out, in folds of between a 32nd and an eighth of the rows
STEP_SECONDS = 0.05  # of TabPFN's work, between two looks at the clock


class _NewContext(NamedTuple):
    """A context that has not run yet, and the held-out rows that reach it."""

    number: int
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
        self._training, self._scores, self._scoring = training, scores, scoring
        self._design, self._heads = design, heads
        self.forest, self.base_share = Forest(), 1.0
        self._unsure = np.flatnonzero(scoring.is_unsure(scores))
        features = self._shown(training.features, scores)
        levels = np.pad(training.levels, (0, features.shape[1] - len(training.levels)))
        self._table = training._replace(features=features, levels=levels)
        self._runner: ContextRunner | None = None

    def grow(
        self, columns_by_tree: np.ndarray, budget: Budget, clock: Clock, advance: Advance
    ) -> None:
        """Add trees while held-out rows show a gain, and take the share from those rows."""
        design, self.forest = self._design, Forest()
        levels = self._scoring.judged_levels
        base = self._scoring.with_quantiles(self._scores, levels)
        held_out = HeldOutAnswers(self._scoring, base)
        losses = self._scoring.losses(base, slice(None))
        waiting: list[_NewContext] = []

        def run_waiting() -> None:
            # A context that no held-out row reaches is run too, by asking it about any row.
            asking = [new.held if len(new.held) else [0] for new in waiting]
            counts, rows = list(map(len, asking)), np.concatenate(asking)
            routes = np.repeat([new.number for new in waiting], counts)[:, None]
            found = self._ask(self._table.features[rows], routes, base[rows], levels, budget)
            is_held = np.repeat([len(new.held) > 0 for new in waiting], counts)
            held_out.add(rows[is_held], found[is_held])
            advance(sum(new.rows for new in waiting) / (design.trees * design.covered_rows))
            waiting.clear()

        for number, seed in enumerate(draw_seeds(self._training.seed, design.trees)):
            if clock.is_over() or (design.may_stop and not held_out.promise_gain(number)):
                break
            for new in self._add_tree(losses, columns_by_tree[number], seed, budget):
                waiting.append(new)
                if sum(each.rows for each in waiting) * design.row_seconds > STEP_SECONDS:
                    run_waiting()
                    if clock.is_over():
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
        if len(asking) and self.base_share < 1:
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
        places = sparse.csr_array(sparse.eye(len(features)))[:, asking]
        return places @ routing.row_weights(self._table)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_runner": None}

    def _add_tree(
        self, losses: np.ndarray, columns: np.ndarray, seed: int, budget: Budget
    ) -> Iterator[_NewContext]:
        """Make contexts of a new tree's leaves, one by one. The easiest come last, if at all."""
        training, scoring, unsure = self._training, self._scoring, self._unsure
        fold_count = int(np.clip(len(unsure) // (2 * JUDGING_ROWS), 8, 32))
        folds = training.groups.folds(fold_count)[unsure]
        # Two trees at a time hold out the same fold, and so are judged as a small forest. Once
        # enough rows have judged, the later trees keep all.
        turn = len(self.forest.trees) // 2
        is_judged = turn * len(unsure) / fold_count < JUDGING_ROWS and np.ptp(folds) > 0
        is_held = (folds == turn) & is_judged
        held, rows = unsure[is_held], training.groups.thinned(unsure[~is_held], seed)
        tree = LeafTree(training, rows, self._design, seed)
        self.forest.add_tree(tree)
        held_leaves, covered = tree.leaves_of(training.features[held]), 0
        for leaf in sorted(tree.rows, key=lambda each: -losses[tree.rows[each]].mean()):
            own, score_columns = scoring.context(tree.rows[leaf], budget.network.max_classes)
            context = self.forest.add_context(leaf, own, np.append(columns, score_columns))
            yield _NewContext(context, len(own), held[held_leaves == leaf])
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
        scores = self._scoring.of_contexts(answers, base, budget.network.max_classes)
        return answers.routing.mean(scores)
