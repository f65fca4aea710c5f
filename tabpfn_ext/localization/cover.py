"""Shared contexts: overlapping neighbourhoods that cover the training rows."""

import numpy as np
import torch
from torch import Tensor

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.localization.search import nearest

OVERLAP = 4  # contexts that hold a training row, on average
ROUTES = 4  # contexts that answer a query
BRANCHES = 32
LLOYD_STEPS = 4
SAMPLE_PER_CENTRE = 64


class Cover:
    """Centres from k-means; a context is a centre's nearest rows, looked up on first use."""

    def __init__(self, points: Tensor, context_rows: int, budget: Budget, seed: int) -> None:
        self._points = points
        random = np.random.default_rng(seed)
        cell_rows = max(1, context_rows // OVERLAP)
        self.centres = _centres(points, torch.arange(len(points)), cell_rows, budget, random)
        self._rows = torch.full((len(self.centres), context_rows), -1, dtype=torch.int32)

    def route(self, queries: Tensor, budget: Budget) -> Tensor:
        """Return each query's nearest centres, (queries, routes), whatever the other queries."""
        return nearest(self.centres, queries, ROUTES, budget)

    def rows(self, centres: Tensor, budget: Budget) -> Tensor:
        """Return the training rows of each centre's context, in order."""
        new = centres[self._rows[centres, 0] < 0]
        if len(new):
            found = nearest(self._points, self.centres[new], self._rows.shape[1], budget)
            self._rows[new] = found.sort().values.int()
        return self._rows[centres].long()


def _centres(
    points: Tensor, members: Tensor, cell_rows: int, budget: Budget, random: np.random.Generator
) -> Tensor:
    """Split top-down, so that the time grows as n log n although the centres grow with n."""
    wanted = -(-len(members) // cell_rows)
    count = wanted if wanted <= 2 * BRANCHES else min(BRANCHES, wanted // BRANCHES)
    sample = members[random.permutation(len(members))[: count * SAMPLE_PER_CENTRE]]
    centres = _lloyd(points[sample], count, budget)
    if count == wanted:
        return centres
    parts = members.split(65_536)
    branch = torch.cat([nearest(centres, points[part], 1, budget)[:, 0] for part in parts])
    branches = [members[branch == index] for index in branch.unique()]
    if len(branches) == 1:  # the sample was all one point, which one centre covers
        return centres[:1]
    return torch.cat([_centres(points, each, cell_rows, budget, random) for each in branches])


def _lloyd(shuffled: Tensor, count: int, budget: Budget) -> Tensor:
    # On the grid every sum is exact, so the centres do not depend on threads or device.
    centres = shuffled[:count]
    for _ in range(LLOYD_STEPS):
        _, cluster, sizes = nearest(centres, shuffled, 1, budget)[:, 0].unique(
            return_inverse=True, return_counts=True
        )
        sums = torch.zeros(len(sizes), shuffled.shape[1], dtype=torch.float64)
        centres = (sums.index_add_(0, cluster, shuffled.double()) / sizes[:, None]).round().float()
    return centres
