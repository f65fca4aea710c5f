"""Local contexts: sets of training rows, run through the backbone and ready for queries."""

from dataclasses import dataclass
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

    def varying_columns(self, rows: Tensor) -> Tensor:
        """Count the columns that are not constant in each set of rows."""
        return torch.stack([_varies(self.features[each][None]).sum() for each in rows])

    def cover_all_classes(self, probabilities: Tensor, counts: Tensor) -> Tensor:
        """Give classes that a context lacks their training share of one more row's weight."""
        counts = counts[:, None]
        floor = self.class_shares / (counts.sum(2, keepdim=True) + 1)
        covered = (probabilities / probabilities.sum(2, keepdim=True)).where(counts > 0, floor)
        return covered / covered.sum(2, keepdim=True)


class Plan(NamedTuple):
    """How a context runs. Contexts with the same plan can share a batch."""

    depth: int  # at 0, its class frequencies are the answer
    class_groups: int
    columns: int  # those that vary in it, and a constant one if the last cell needs filling


class _Pass(NamedTuple):
    contexts: Contexts
    columns: Tensor  # (contexts, columns in use)
    slots: ClassSlots


@dataclass(frozen=True)
class LocalContexts:
    """A batch of contexts of one size and plan, with a pass per member and group of classes."""

    passes: list[_Pass]

    @classmethod
    def build(
        cls, network: Network, training: TrainingSet, rows: Tensor, plan: Plan
    ) -> "LocalContexts":
        features, labels = training.features[rows], training.labels[rows]
        present = training.class_counts(rows) > 0
        constant = (~_varies(features)).to(torch.uint8)
        passes = []
        for order, classes in training.orders:
            # Constant columns, common in a neighbourhood, are left out, as tabpfn leaves them out.
            columns = order[constant[:, order].argsort(dim=1, stable=True)[:, : plan.columns]]
            used = _take_columns(features, columns)
            for slots in ClassSlots.assign(present, classes, plan.class_groups):
                contexts = Contexts(network, used, slots.slot.gather(1, labels))
                passes.append(_Pass(contexts.finish(plan.depth), columns, slots))
        return cls(passes)

    @property
    def key_bytes(self) -> int:
        return sum(each.contexts.key_bytes for each in self.passes)

    def scores(self, queries: Tensor, decoder: Decoder) -> Tensor:
        """Sum the passes' probabilities: (contexts, rows, columns) to (contexts, rows, classes)."""
        parts = []
        for contexts, columns, slots in self.passes:
            done = Queries(contexts, _take_columns(queries, columns)).advance_to(
                contexts.depth, final=True
            )
            logits = decoder.rowwise(done.label_cells()) / contexts.network.temperature
            parts.append(slots.probabilities(logits))
        return torch.stack(parts).sum(0).cpu()

    def pick(self, index: int) -> "LocalContexts":
        def one(each: _Pass) -> _Pass:
            slots = ClassSlots(*(part[index : index + 1] for part in each.slots))
            return _Pass(each.contexts.pick(index), each.columns[index : index + 1], slots)

        return LocalContexts(list(map(one, self.passes)))

    @classmethod
    def join(cls, batches: list["LocalContexts"]) -> "LocalContexts":
        def joined(*same_pass: _Pass) -> _Pass:
            contexts, columns, slots = zip(*same_pass, strict=True)
            stacked = ClassSlots(*map(torch.cat, zip(*slots, strict=True)))
            return _Pass(Contexts.join(contexts), torch.cat(columns), stacked)

        if len(batches) == 1:
            return batches[0]
        return cls(list(map(joined, *(batch.passes for batch in batches))))


def _varies(features: Tensor) -> Tensor:
    return (features != features[:, :1]).any(1)


def _take_columns(features: Tensor, columns: Tensor) -> Tensor:
    return features.take_along_dim(columns[:, None], dim=2)
