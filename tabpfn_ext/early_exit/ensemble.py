"""tabpfn's ensemble on our engine: all members advance together, one layer at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.backbone.classes import ClassSlots, passes_needed
from tabpfn_ext.backbone.engine import Contexts, Queries, refuse_if_too_large
from tabpfn_ext.backbone.network import Decoder, Network
from tabpfn_ext.early_exit.preprocessing import StockEnsemble
from tabpfn_ext.tables.columns import Column


class Ensemble:
    """The preprocessed training set: one stock ensemble, or one per group of too many classes."""

    def __init__(
        self, columns: list[Column], labels: np.ndarray, network: Network, members: int, seed: int
    ) -> None:
        classes = int(labels.max()) + 1
        passes = passes_needed(classes, network.max_classes)
        everyone = torch.ones(1, classes, dtype=torch.bool)
        self._slots = ClassSlots.assign(everyone, torch.arange(classes), passes)
        self._groups = [
            StockEnsemble(
                columns, slots.slot[0].numpy()[labels], network.inference_config, members, seed
            )
            for slots in self._slots
        ]
        self.contexts = [context for group in self._groups for context in group.contexts]
        self.cells = sum(network.cell_count(features.shape[1]) for features, _ in self.contexts)

    def transform(self, columns: list[Column]) -> list[Tensor]:
        return [features for group in self._groups for features in group.transform(columns)]

    def probabilities(self, logits: list[Tensor]) -> Tensor:
        members = len(logits) // len(self._groups)
        scores = torch.stack(
            [
                group.probabilities(logits[at * members : (at + 1) * members])[:, slots.slot[0]]
                * slots.answered
                for at, (group, slots) in enumerate(zip(self._groups, self._slots, strict=True))
            ]
        ).sum(0)
        return scores / scores.sum(1, keepdim=True)


class EnsembleContexts:
    """The members' contexts on the device. Members of one shape share a batch."""

    def __init__(self, ensemble: Ensemble, budget: Budget) -> None:
        self.ensemble = ensemble
        network = budget.network
        by_shape = defaultdict(list)
        for member, (features, _) in enumerate(ensemble.contexts):
            by_shape[features.shape].append(member)
        refuse_if_too_large(network, [features.shape for features, _ in ensemble.contexts])
        self.batches: list[tuple[list[int], Contexts]] = []
        for (rows, columns), members in by_shape.items():
            size = budget.contexts(rows, columns)
            for start in range(0, len(members), size):
                batch = members[start : start + size]
                parts = zip(*(ensemble.contexts[i] for i in batch), strict=True)
                features, labels = map(torch.stack, parts)
                self.batches.append((batch, Contexts(network, features, labels, like_stock=True)))

    @property
    def depth(self) -> int:
        return self.batches[0][1].depth

    def run_to(self, depth: int, final: bool) -> None:
        for _, contexts in self.batches:
            contexts.keys(depth - 1)
            if final:
                contexts.finish(depth)

    def by_layer(
        self, columns: list[Column], decoders: Sequence[tuple[int, Decoder]]
    ) -> Iterator[Tensor]:
        """Yield the probabilities for each (depth, decoder). A layer runs only when asked for."""
        views = self.ensemble.transform(columns)
        queries = [
            Queries(contexts, torch.stack([views[i] for i in members]))
            for members, contexts in self.batches
        ]
        for depth, decoder in decoders:
            logits: dict[int, Tensor] = {}
            for (members, _), batch in zip(self.batches, queries, strict=True):
                cells = batch.advance_to(depth, final=depth == decoders[-1][0]).label_cells()
                logits.update(zip(members, decoder.rowwise(cells).cpu(), strict=True))
            yield self.ensemble.probabilities([logits[i] for i in range(len(views))])
