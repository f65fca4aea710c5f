"""Running an ensemble's contexts and queries through the layers, within the memory budget."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from tabpfn_ext.backbone.budget import Budget, refuse_if_too_large
from tabpfn_ext.backbone.decoder import Decoder
from tabpfn_ext.backbone.engine import Contexts, Queries
from tabpfn_ext.backbone.progress import Advance, ignore_progress
from tabpfn_ext.early_exit.ensemble import Ensemble
from tabpfn_ext.tables.encoding import Table, TableCleaner, take_rows

Decoders = Mapping[int, Decoder]  # by layer, in rising order


class EnsembleRunner:
    """Holds the members' contexts on the device, in as few batches as the budget allows.

    If their KV caches do not fit together, none is kept: each prediction then runs one batch of
    members at a time through all its layers, as stock tabpfn does.
    """

    def __init__(self, clean: TableCleaner, ensemble: Ensemble, budget: Budget) -> None:
        self._clean, self._ensemble = clean, ensemble
        self._budget, self._network = budget, budget.network
        self._shapes = [features.shape for features, _ in ensemble.contexts]
        refuse_if_too_large(self._network, [max(self._shapes)])
        self._cells = np.array([self._network.cell_count(columns) for _, columns in self._shapes])
        self._batches = [tuple(members) for members in budget.batches(self._shapes)]
        self._member_order = np.argsort(np.concatenate(self._batches))
        self._keeps_contexts = budget.holds(self._shapes)
        self._kept: dict[tuple[int, ...], Contexts] = {}

    @property
    def rows_at_once(self) -> int:
        """How many queries can wait between two layers, with every member's state in memory."""
        return self._budget.ensemble_queries(int(self._cells.sum())) if self._keeps_contexts else 0

    def run_to(self, depth: int, final: bool) -> None:
        """Fill the KV caches ahead of the queries. After a `final` run they cannot go deeper."""
        for members in self._batches if self._keeps_contexts else ():
            contexts = self._contexts(members)
            contexts.keys(depth - 1)
            if final:
                contexts.finish(depth)

    def step_through(
        self, table: Table, decoders: Decoders, advance: Advance = ignore_progress
    ) -> Iterator[np.ndarray]:
        """Yield each decoder's probabilities. A layer runs only when its answers are asked for."""
        if not (len(table) and decoders and self._keeps_contexts):
            yield from self.answers(table, decoders, advance)
            return
        views = self._ensemble.transform(self._clean(table))
        batches = [
            _logits_by_layer(self._contexts(members), [views[i] for i in members], decoders)
            for members in self._batches
        ]
        for new_layers, *logits in zip(np.diff([0, *decoders]), *batches, strict=True):
            advance(len(table) * new_layers / max(decoders))
            yield self._ensemble.probabilities(torch.cat(logits).cpu()[self._member_order])

    def answers(
        self, table: Table, decoders: Decoders, advance: Advance = ignore_progress
    ) -> np.ndarray:
        """Return each decoder's probabilities (decoders, rows, classes), within the budget."""
        answers = np.empty((len(decoders), len(table), self._ensemble.classes))
        step = self._budget.table_rows(int(self._cells.sum()) + len(self._cells) * len(decoders))
        for start in range(0, len(table) if decoders else 0, step):
            rows = slice(start, start + step)
            views = self._ensemble.transform(self._clean(take_rows(table, rows)))
            by_batch = [self._logits(each, views, decoders, advance) for each in self._batches]
            for at, logits in enumerate(torch.cat(by_batch, 1).cpu()):
                answers[at, rows] = self._ensemble.probabilities(logits[self._member_order])
        return answers

    def _logits(
        self, members: tuple[int, ...], views: list[Tensor], decoders: Decoders, advance: Advance
    ) -> Tensor:
        """One batch's logits, on the device: (decoders, members, rows, outputs)."""
        contexts = self._contexts(members)
        share = self._cells[list(members)].sum() / self._cells.sum()
        widest = max(views[i].shape[1] for i in members)
        rows = max(1, self._budget.queries(widest) // len(members))
        parts = []
        for features in zip(*(views[i].split(rows) for i in members), strict=True):
            parts.append(torch.stack(list(_logits_by_layer(contexts, features, decoders))))
            advance(share * len(features[0]))
        return torch.cat(parts, 2)

    def _contexts(self, members: tuple[int, ...]) -> Contexts:
        if members in self._kept:
            return self._kept[members]
        features, labels = zip(*(self._ensemble.contexts[i] for i in members), strict=True)
        contexts = Contexts(self._network, features, torch.stack(labels), like_stock=True)
        if self._keeps_contexts:
            self._kept[members] = contexts
        return contexts


def _logits_by_layer(
    contexts: Contexts, features: Sequence[Tensor], decoders: Decoders
) -> Iterator[Tensor]:
    queries = Queries(contexts, features)
    for layer, decoder in decoders.items():
        yield decoder.rowwise(queries.advance_to(layer, layer == max(decoders)).label_cells())
