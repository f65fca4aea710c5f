"""Forest-TabPFN's settings for one table: a start that suits the backbone, then held-out trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabpfn_ext.localization.blending import ScoreColumns, losses, pooled
from tabpfn_ext.localization.context_size import is_clear_gain
from tabpfn_ext.localization.predictor import LocalPredictor
from tabpfn_ext.localization.relevance import most_relevant
from tabpfn_ext.localization.selector import Selection, TrainingRows
from tabpfn_ext.localization.selectors.leaves import Partition, shown_columns
from tabpfn_ext.tables.labels import is_regression

HELD_OUT_SHARE = 0.25
MOST_TRIAL_CONTEXTS = 24  # a trial's rows, in contexts of the starting length
MOST_DOUBLINGS = 2
# A trial must win by so many standard errors, beyond this share of the loss. The margin is there
# because it runs a single tree, which gains more from a longer or wider context than a forest does.
STANDARD_ERRORS, MARGIN = 1.5, 0.03
SHARES = np.linspace(0.05, 0.95, 19)
TYPICAL_SHARE, SHARE_SPREAD = 0.45, 0.2


@dataclass(frozen=True)
class ForestDesign:
    context_rows: int
    columns: int  # that a tree shows the backbone, besides the boosted trees' scores
    boosted_share: float | None  # of the boosted trees in the answer; None leaves them out


class _Region(NamedTuple):
    """Some training rows that lie together: those held out, and those that predict them."""

    held: np.ndarray
    pool: np.ndarray


class Trials:
    """Predicts held-out training rows under one design after another.

    A trial covers only a few regions of a long table, so that all trials together cost about as
    much as one more tree. The training rows come shuffled, so any slice is a random sample.
    """

    def __init__(
        self,
        training: TrainingRows,
        relevance: np.ndarray,
        scores: ScoreColumns | None,
        predictor: LocalPredictor,
    ) -> None:
        self._features, self._labels, self._seed = training.features, training.labels, training.seed
        self._own_columns = training.features[:, : len(relevance)]
        self._relevance, self._scores, self._predictor = relevance, scores, predictor
        self._regions: list[_Region] = []
        self._region_rows = 0
        self._estimates: dict[tuple[int, int, bool], np.ndarray] = {}

    def for_one_context(self, start: ForestDesign) -> ForestDesign:
        """Choose the columns, and whether boosted trees help at all, by cross-validation."""
        rows = np.arange(len(self._labels))
        folds = np.array_split(rows, round(1 / HELD_OUT_SHARE))
        self._use([_Region(held, np.delete(rows, held)) for held in folds], len(rows))
        design = self._widened(replace(start, boosted_share=None))
        if self._scores is None:
            return design
        return self._better(design, self._with_best_share(design))

    def for_leaves(self, start: ForestDesign, fixed_length: bool) -> ForestDesign:
        """Choose the contexts' length, then their columns, then the boosted trees' share."""
        design, budget = start, MOST_TRIAL_CONTEXTS * start.context_rows
        for _ in range(MOST_DOUBLINGS):
            longer = replace(design, context_rows=2 * design.context_rows)
            self._use(self._draw_regions(longer.context_rows, budget), longer.context_rows)
            if fixed_length or self._better(design, longer) is design:
                break
            design = longer
        if design is start and not fixed_length:
            design = self._better(design, replace(design, context_rows=design.context_rows // 2))
        design = self._widened(design)
        return design if self._scores is None else self._with_best_share(design)

    def _widened(self, design: ForestDesign) -> ForestDesign:
        """Double the columns for as long as that clearly helps."""
        while design.columns < len(self._relevance):
            wider = replace(design, columns=min(2 * design.columns, len(self._relevance)))
            if self._better(design, wider) is design:
                break
            design = wider
        return design

    def _with_best_share(self, design: ForestDesign) -> ForestDesign:
        """The most probable share, with a prior that keeps a small trial from extremes."""
        candidates = [replace(design, boosted_share=float(share)) for share in SHARES]
        totals = np.array([self._losses(each).sum() for each in candidates])
        if is_regression(self._labels):  # squared errors, as a normal log-likelihood
            totals *= len(self._held) / (2 * totals.min() + np.finfo(float).tiny)
        best = SHARES[np.argmin(totals + np.square((SHARES - TYPICAL_SHARE) / SHARE_SPREAD) / 2)]
        # The trial's single tree is noisier than the forest, and so leans on the boosted trees
        # too much. Squaring lowers a middling share, and keeps one that is clearly high.
        return replace(design, boosted_share=round(float(best) ** 2, 4))

    def _better(self, current: ForestDesign, challenger: ForestDesign) -> ForestDesign:
        gains = (1 - MARGIN) * self._losses(current) - self._losses(challenger)
        return challenger if is_clear_gain(gains, STANDARD_ERRORS) else current

    def _losses(self, design: ForestDesign) -> np.ndarray:
        key = design.context_rows, design.columns, design.boosted_share is not None
        queries = self._features[self._held]
        if key not in self._estimates:
            answers = self._predictor.predict(self._selection(design), queries)
            self._estimates[key] = pooled(answers, self._labels)
        estimates = self._estimates[key]
        if self._scores is not None and design.boosted_share is not None:
            estimates = self._scores.blend(estimates, queries, design.boosted_share)
        return losses(estimates, self._labels[self._held])

    def _selection(self, design: ForestDesign) -> Selection:
        contexts: list[np.ndarray] = []
        routes = []
        for held, pool in self._regions:
            leaves, route = [pool], np.zeros(len(held), dtype=int)
            if design.context_rows < self._region_rows:
                partition = self._partition(pool, design.context_rows)
                leaves, route = partition.contexts_of(self._own_columns[held])
            routes.append(len(contexts) + route)
            contexts += leaves
        own = np.tile(most_relevant(self._relevance, design.columns), (len(contexts), 1))
        scores = None if design.boosted_share is None else self._scores
        columns = shown_columns(own, scores, contexts, self._labels, self._features.shape[1])
        members = np.zeros(len(contexts), dtype=int)
        return Selection(contexts, np.concatenate(routes), None, columns, members)

    def _draw_regions(self, rows: int, budget: int) -> list[_Region]:
        """Leaves of about `rows` rows, of a tree that has not seen the held-out ones."""
        held, pool = np.split(
            np.arange(len(self._labels)), [int(HELD_OUT_SHARE * len(self._labels))]
        )
        partition = self._partition(pool, rows)
        leaves = partition.leaves(self._own_columns[held])
        regions: list[_Region] = []
        budget = min(budget, len(pool) // 3)
        for leaf in dict.fromkeys(leaves.tolist()):  # in the order of a random row of each
            context = partition.rows(leaf)
            regions.append(_Region(held[leaves == leaf][: len(context)], context))
            if len(regions) > 1 and sum(len(region.pool) for region in regions) >= budget:
                break
        return regions

    def _partition(self, pool: np.ndarray, rows: int) -> Partition:
        return Partition(self._own_columns, self._labels, rows, self._seed, pool)

    def _use(self, regions: Sequence[_Region], region_rows: int) -> None:
        self._regions, self._region_rows = list(regions), region_rows
        self._held = np.concatenate([region.held for region in regions])
        self._estimates.clear()
