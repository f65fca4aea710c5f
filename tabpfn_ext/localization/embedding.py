"""The space in which neighbours are sought: a row's cells, read against one fixed context."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.backbone.engine import Contexts, Queries
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.localization.search import snap_to_grid

CONTEXT_ROWS = 1024
MAX_DIMENSIONS = 256
RAW_FEATURES = -1
FIXED_BATCH_CELLS = 16_384


class Embedding:
    """Rows are embedded as queries, without labels, so training and test rows share a space.

    `layer` is -1 for standardised raw features, 0 for the input embedding, or a layer's number.
    The training rows must come shuffled: the first 1,024 are the context.
    """

    def __init__(
        self, features: Tensor, labels: Tensor, layer: int, network: Network, seed: int
    ) -> None:
        self.layer = layer
        spread, self._mean = torch.std_mean(features.double(), 0, correction=0)
        self._spread = spread.where(spread > 0, 1)
        self._features = features[None, :CONTEXT_ROWS].clone()
        self._labels = _backbone_labels(labels[:CONTEXT_ROWS], network.max_classes)[None]

        # A count sketch: each coordinate is added, with a random sign, to a random output.
        random = np.random.default_rng(seed)
        dimensions = network.cell_count(features.shape[1]) * network.width
        self._folds = -(-dimensions // MAX_DIMENSIONS)
        self._order = torch.from_numpy(random.permutation(self._folds * MAX_DIMENSIONS))
        self._signs = torch.from_numpy(random.choice([-1.0, 1.0], len(self._order)))

    def context(self, network: Network) -> Contexts:
        return Contexts(network, self._features, self._labels).finish(max(self.layer, 0))

    def embed(
        self, features: Tensor, context: Contexts, budget: Budget, advance: Callable[[int], None]
    ) -> Tensor:
        """Return points on the search grid, (rows, dimensions)."""
        if self.layer == RAW_FEATURES:
            advance(len(features))
            return snap_to_grid((features - self._mean) / self._spread)
        network, columns = context.network, features.shape[1]
        exact = network.layers.exact_rows
        # PyTorch rounds differently for each batch size, which could change a neighbour.
        fixed_rows = min(1024, max(1, FIXED_BATCH_CELLS // network.cell_count(columns)))
        rows = budget.queries(columns) if exact else fixed_rows
        width = min(MAX_DIMENSIONS, network.cell_count(columns) * network.width)
        points = torch.empty(len(features), width)
        for part, target in zip(features.split(rows), points.split(rows), strict=True):
            batch = part if exact else F.pad(part, (0, 0, 0, rows - len(part)))
            cells = Queries(context, batch[None]).advance_to(self.layer).cells()
            target.copy_(snap_to_grid(self._sketch(cells[0, : len(part)].flatten(1))))
            advance(len(part))
        return points

    def _sketch(self, cells: Tensor) -> Tensor:
        if self._folds == 1:
            return cells
        padded = F.pad(cells, (0, len(self._order) - cells.shape[1]))
        mixed = padded[:, self._order.to(cells.device)] * self._signs.to(cells.device)
        return mixed.unflatten(1, (self._folds, -1)).sum(1) / self._folds**0.5


def _backbone_labels(labels: Tensor, max_classes: int) -> Tensor:
    """Dense labels; of too many classes, the most frequent stay apart and the rest are merged."""
    dense, counts = labels.unique(return_inverse=True, return_counts=True)[1:]
    if len(counts) <= max_classes:
        return dense
    return counts.argsort(descending=True, stable=True).argsort().clamp_max(max_classes - 1)[dense]
