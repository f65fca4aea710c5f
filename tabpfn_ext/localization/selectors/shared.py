"""Shared contexts, our faster variant: overlapping neighbourhoods that cover the training rows."""

from typing import NamedTuple

import numpy as np
import torch

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.contexts.relevance import column_relevance, most_relevant, useful_column_count
from tabpfn_ext.contexts.training import Training
from tabpfn_ext.localization.search import PointIndex, nearest, snap_to_grid
from tabpfn_ext.localization.selector import ContextSelector, Rows, Selection, TrainingRows

OVERLAP = 4  # contexts that hold a training row, on average
ROUTES = 4  # contexts that answer a query
MARGIN = 1.5  # times the distance that counts as near
BRANCHES = 32
LLOYD_STEPS = 4
SAMPLE_PER_CENTRE = 64
TIE_BREAKING_ROWS = 1024


class _Neighborhood(NamedTuple):
    rows: np.ndarray
    radius: float


class SharedNeighborhoods(ContextSelector):
    """Centres come from k-means. A context is a centre's nearest rows, looked up on first use."""

    def _space(self, training: Training, network: Network) -> tuple[np.ndarray, int]:
        """The relevant columns, at the middle layer: later ones keep little but the class."""
        relevance = column_relevance(training)
        self.columns = most_relevant(relevance, useful_column_count(relevance, network))
        return self.columns, network.depth // 2

    def fit(self, training: TrainingRows) -> None:
        points, self._labels = training.embedding, training.labels
        self._index = PointIndex(points)
        random = np.random.default_rng(training.seed)
        rows_per_centre = max(1, training.context_rows // OVERLAP)
        everyone = np.arange(len(points))
        self.centres = _centres(points, everyone, rows_per_centre, training.budget, random)
        self._context_rows = training.context_rows
        self._neighborhoods: dict[int, _Neighborhood] = {}

    def select(self, queries: Rows) -> Selection:
        found = nearest(self.centres, queries.embedding, ROUTES, queries.budget)
        centres, routes = np.unique(found.rows, return_inverse=True)
        routes = routes.reshape(found.rows.shape)
        contexts, radii = self.neighborhoods(centres, queries.budget)
        # On a table of few distinct rows, the next centres may be far away and of another kind.
        # So a centre counts only if it is about as near as the nearest one, or if the query is
        # within its reach. A wide neighbourhood reaches no further than the nearest one does.
        reach = np.minimum(radii[routes], radii[routes[:, :1]])
        counts = found.distances <= MARGIN * np.maximum(found.distances[:, :1], reach)
        return self._with_ties_broken(contexts, routes, counts.astype(float))

    def neighborhoods(self, centres: np.ndarray, budget: Budget) -> tuple[np.ndarray, np.ndarray]:
        """Return the training rows of each centre's context, and the farthest one's distance."""
        if new := [centre for centre in centres.tolist() if centre not in self._neighborhoods]:
            found = self._index.nearest(self.centres[new], self._context_rows, budget)
            for centre, distances, rows in zip(new, *found, strict=True):
                self._neighborhoods[centre] = _Neighborhood(rows.astype(np.int32), distances[-1])
        rows, radii = zip(*(self._neighborhoods[each] for each in centres.tolist()), strict=True)
        return np.stack(rows), np.array(radii)

    def _with_ties_broken(
        self, contexts: np.ndarray, routes: np.ndarray, weights: np.ndarray
    ) -> Selection:
        """Add a random context, of small weight, for each query whose contexts hold one label each.

        Where a class is rare, most queries meet only contexts without it. They would all get the
        same answer, and the AUC would lose their order. The random context puts them in order
        again, and counts only as much as one more row in their own contexts would.
        """
        is_pure = np.ptp(self._labels[contexts], axis=1) == 0
        tied = (is_pure[routes] | (weights == 0)).all(1)
        return Selection(
            [*contexts, np.arange(min(TIE_BREAKING_ROWS, len(self._labels)))],
            np.column_stack([routes, np.full(len(routes), len(contexts))]),
            np.column_stack([weights, tied * weights.sum(1) / self._context_rows]),
            self.columns,
        )


def _centres(
    points: np.ndarray,
    rows: np.ndarray,
    rows_per_centre: int,
    budget: Budget,
    random: np.random.Generator,
) -> np.ndarray:
    """Split top-down, so that the time grows as n log n although the centres grow with n."""
    needed = -(-len(rows) // rows_per_centre)
    count = needed if needed <= 2 * BRANCHES else min(BRANCHES, needed // BRANCHES)
    sample = rows[random.permutation(len(rows))[: count * SAMPLE_PER_CENTRE]]
    centres = _k_means(points[sample], count, budget)
    if count == needed:
        return centres
    parts = np.split(rows, range(65_536, len(rows), 65_536))
    branch = np.concatenate([nearest(centres, points[p], 1, budget).rows[:, 0] for p in parts])
    branches = [rows[branch == index] for index in np.unique(branch)]
    if len(branches) == 1:  # the sample was all one point, which one centre covers
        return centres[:1]
    return np.concatenate([_centres(points, b, rows_per_centre, budget, random) for b in branches])


def _k_means(shuffled: np.ndarray, count: int, budget: Budget) -> np.ndarray:
    """Lloyd's steps. On the grid every sum is exact, so no thread count or device changes them."""
    # Starting from distinct rows gives a rare row its centre beside a thousand copies of another.
    distinct = {row.tobytes(): row for row in shuffled}
    centres = np.stack(list(distinct.values())[:count])
    points = torch.from_numpy(shuffled).double()
    for _ in range(LLOYD_STEPS):
        owner = torch.from_numpy(nearest(centres, shuffled, 1, budget).rows[:, 0])
        _, cluster, sizes = owner.unique(return_inverse=True, return_counts=True)
        sums = points.new_zeros(len(sizes), points.shape[1]).index_add_(0, cluster, points)
        centres = snap_to_grid(sums / sizes[:, None]).numpy()
    return centres
