"""The space in which neighbours are sought: a row's cells, read against one fixed context."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.backbone.engine import Contexts, Queries
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.backbone.progress import Advance, ignore_progress, progress_bar
from tabpfn_ext.backbone.runtime import as_float64
from tabpfn_ext.contexts.training import Training
from tabpfn_ext.localization.search import snap_to_grid

CONTEXT_ROWS = 1024
MAX_DIMENSIONS = 256
RAW_FEATURES = -1
FIXED_BATCH_CELLS = 16_384


class Embedding:
    """Rows are embedded as queries, without labels, so training and test rows share a space.

    `layer` is -1 for standardised features, 0 for the input embedding, or a layer's number.
    `columns` marks those to use. The first 1,024 of the shuffled training rows are the context.
    """

    def __init__(
        self, training: Training, columns: np.ndarray, layer: int, network: Network
    ) -> None:
        self.layer, self._columns, features = layer, columns, training.features
        self._training_features = features
        self._training_points: np.ndarray | None = None
        self._context: Contexts | None = None
        if layer == RAW_FEATURES:
            spread, self._mean = torch.std_mean(self._chosen(features).double(), 0, correction=0)
            self._spread = spread.where(spread > 0, 1)
        self._labels = training.task.cells_for_one_pass(slice(CONTEXT_ROWS), network)

        # A long embedding is shortened by a count sketch, which roughly keeps distances: each
        # coordinate is added, with a random sign, to a random one of the outputs.
        random = np.random.default_rng(training.seed)
        self._dimensions = network.cell_count(int(columns.sum())) * network.width
        self._terms = -(-self._dimensions // MAX_DIMENSIONS)
        self._order = torch.from_numpy(random.permutation(self._terms * MAX_DIMENSIONS))
        self._signs = torch.from_numpy(random.choice([-1.0, 1.0], len(self._order)))

    def training_points(self, budget: Budget, progress: bool | str = False) -> np.ndarray:
        """Return the training rows' points, which are computed once."""
        if self._training_points is None:
            with progress_bar(progress, "Embedding", len(self._training_features)) as advance:
                self._training_points = self.transform(self._training_features, budget, advance)
        return self._training_points

    def transform(
        self, features: np.ndarray, budget: Budget, advance: Advance = ignore_progress
    ) -> np.ndarray:
        """Return points on the search grid, (rows, dimensions)."""
        table = self._chosen(features)
        if self.layer == RAW_FEATURES:
            advance(len(table))
            return snap_to_grid((table - self._mean) / self._spread).numpy()
        network, columns = budget.network, table.shape[1]
        context = self._context_on(network)
        exact = network.layers.exact_rows
        # PyTorch rounds differently for each batch size, which could change a neighbour.
        fixed_rows = min(1024, max(1, FIXED_BATCH_CELLS // network.cell_count(columns)))
        rows = budget.queries(columns) if exact else fixed_rows
        points = torch.empty(len(table), min(MAX_DIMENSIONS, self._dimensions))
        for part, target in zip(table.split(rows), points.split(rows), strict=True):
            batch = part if exact else F.pad(part, (0, 0, 0, rows - len(part)))
            cells = Queries(context, batch[None]).advance_to(self.layer).cells()
            target.copy_(snap_to_grid(self._sketch(cells[0, : len(part)].flatten(1))))
            advance(len(part))
        return points.numpy()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_context": None}

    def _context_on(self, network: Network) -> Contexts:
        if self._context is None or self._context.network is not network:
            features = self._chosen(self._training_features[:CONTEXT_ROWS])
            self._context = Contexts(network, features[None], self._labels[None]).finish(self.layer)
        return self._context

    def _chosen(self, features: np.ndarray) -> Tensor:
        return torch.from_numpy(features.compress(self._columns, axis=1))

    def _sketch(self, cells: Tensor) -> Tensor:
        if self._terms == 1:
            return cells
        padded = F.pad(as_float64(cells), (0, len(self._order) - cells.shape[1]))
        mixed = padded[:, self._order.to(padded.device)] * self._signs.to(padded.device)
        return mixed.unflatten(1, (self._terms, -1)).sum(1) / self._terms**0.5
