"""Local contexts: sets of training rows, run through the backbone and ready for queries."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tabpfn_ext.backbone.classes import ClassSlots
from tabpfn_ext.backbone.engine import Contexts, Queries
from tabpfn_ext.backbone.network import Decoder, Network


class TrainingSet:
    """The scaled training rows, and each ensemble member's order of columns and classes."""

    def __init__(self, features: Tensor, labels: Tensor, members: int, seed: int) -> None:
        self.features, self.labels = features, labels
        self.class_shares = labels.bincount().double() / len(labels)
        random = np.random.default_rng(seed)
        sizes = features.shape[1], len(self.class_shares)
        self.orders = [tuple(torch.arange(size) for size in sizes)] + [
            tuple(torch.from_numpy(random.permutation(size)) for size in sizes)
            for _ in range(members - 1)
        ]

    def class_counts(self, rows: Tensor) -> Tensor:
        """Count the classes in each set of rows: (contexts, rows) to (contexts, classes)."""
        counts = rows.new_zeros(len(rows), len(self.class_shares))
        return counts.scatter_add_(1, self.labels[rows], torch.ones_like(rows))

    def cover_all_classes(self, probabilities: Tensor, counts: Tensor) -> Tensor:
        """Give classes that a context lacks their training share of one more row's weight."""
        counts = counts[:, None]
        floor = self.class_shares / (counts.sum(2, keepdim=True) + 1)
        covered = (probabilities / probabilities.sum(2, keepdim=True)).where(counts > 0, floor)
        return covered / covered.sum(2, keepdim=True)


class _Pass(NamedTuple):
    contexts: Contexts
    columns: Tensor
    slots: ClassSlots


@dataclass(frozen=True)
class LocalContexts:
    """A batch of contexts of one size and depth, with a pass per member and group of classes."""

    passes: list[_Pass]

    @classmethod
    def build(
        cls, network: Network, training: TrainingSet, rows: Tensor, depth: int, class_groups: int
    ) -> "LocalContexts":
        features, labels = training.features[rows], training.labels[rows]
        present = training.class_counts(rows) > 0
        passes = []
        for columns, classes in training.orders:
            for slots in ClassSlots.assign(present, classes, class_groups):
                contexts = Contexts(network, features[..., columns], slots.slot.gather(1, labels))
                passes.append(_Pass(contexts.finish(depth), columns, slots))
        return cls(passes)

    @property
    def key_bytes(self) -> int:
        return sum(each.contexts.key_bytes for each in self.passes)

    def scores(self, queries: Tensor, decoder: Decoder) -> Tensor:
        """Sum the passes' probabilities: (contexts, rows, columns) to (contexts, rows, classes)."""
        parts = []
        for contexts, columns, slots in self.passes:
            done = Queries(contexts, queries[..., columns]).advance_to(contexts.depth, final=True)
            logits = decoder(done.label_cells()) / contexts.network.temperature
            parts.append(slots.probabilities(logits))
        return torch.stack(parts).sum(0).cpu()

    def pick(self, index: int) -> "LocalContexts":
        def one(each: _Pass) -> _Pass:
            slots = ClassSlots(*(part[index : index + 1] for part in each.slots))
            return _Pass(each.contexts.pick(index), each.columns, slots)

        return replace(self, passes=list(map(one, self.passes)))

    @classmethod
    def join(cls, batches: list["LocalContexts"]) -> "LocalContexts":
        def joined(*same_pass: _Pass) -> _Pass:
            contexts, columns, slots = zip(*same_pass, strict=True)
            stacked = ClassSlots(*map(torch.cat, zip(*slots, strict=True)))
            return _Pass(Contexts.join(contexts), columns[0], stacked)

        return (
            batches[0]
            if len(batches) == 1
            else cls(list(map(joined, *(b.passes for b in batches))))
        )
