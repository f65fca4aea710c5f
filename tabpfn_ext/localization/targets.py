"""All that differs between classification and regression: what a context's label cells hold,
and how the backbone's outputs become an answer.

Throughout, `labels` is (contexts, rows), and `real` marks the rows that are not padding.
"""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from tabpfn_ext.backbone.buckets import Buckets
from tabpfn_ext.backbone.classes import ClassSlots, passes_needed
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.localization.warp import Warp


class Coding(Protocol):
    """How one batch of contexts presents its labels to the backbone."""

    def label_cells(self) -> list[Tensor]:
        """The labels (contexts, rows) for each pass through the backbone."""

    def answers(self, logits: list[Tensor]) -> Tensor:
        """Map each pass's logits (contexts, queries, outputs) to (contexts, queries, answer)."""

    def answers_without_backbone(self) -> Tensor:
        """The answer (contexts, 1, answer) that the labels give by themselves."""


class Targets(Protocol):
    labels: Tensor  # of all training rows
    answer_size: int
    estimate_size: int  # the leading numbers of an answer that `predict` or `predict_proba` needs

    def passes(self, labels: Tensor, real: Tensor) -> Tensor:
        """How many passes each context needs: none if its labels are all the same."""

    def coding(self, labels: Tensor, real: Tensor, class_order: Tensor, passes: int) -> Coding: ...


class Classes:
    """An answer is a probability for each class of the table."""

    def __init__(self, labels: Tensor, network: Network) -> None:
        self.labels = labels
        self._shares = labels.bincount().double() / len(labels)
        self._max_classes = network.max_classes
        self.answer_size = self.estimate_size = len(self._shares)

    def counts(self, labels: Tensor, real: Tensor) -> Tensor:
        return labels.new_zeros(len(labels), self.answer_size).scatter_add_(1, labels, real.long())

    def passes(self, labels: Tensor, real: Tensor) -> Tensor:
        by_count = [passes_needed(n, self._max_classes) for n in range(2, self.answer_size + 1)]
        return torch.tensor([0, 0, *by_count])[self.counts(labels, real).count_nonzero(1)]

    def coding(self, labels: Tensor, real: Tensor, class_order: Tensor, passes: int) -> Coding:
        counts = self.counts(labels, real)
        slots = ClassSlots.assign(counts > 0, class_order, passes) if passes else []
        return _ClassCoding(labels, slots, counts[:, None], self._shares)


class _ClassCoding(NamedTuple):
    labels: Tensor
    slots: list[ClassSlots]
    counts: Tensor  # (contexts, 1, classes)
    shares: Tensor  # of the classes in the whole table

    def label_cells(self) -> list[Tensor]:
        return [slots.slot.gather(1, self.labels) for slots in self.slots]

    def answers(self, logits: list[Tensor]) -> Tensor:
        parts = [slots.probabilities(each) for slots, each in zip(self.slots, logits, strict=True)]
        return self._with_absent_classes(torch.stack(parts).sum(0))

    def answers_without_backbone(self) -> Tensor:
        return self._with_absent_classes(self.counts.double())

    def _with_absent_classes(self, scores: Tensor) -> Tensor:
        """A class that a context lacks must not get 0, or one such row makes the log loss infinite.

        Imagine one more row in the context, whose class is drawn from the whole table.
        """
        floor = self.shares / (self.counts.sum(2, keepdim=True) + 1)
        covered = (scores / scores.sum(2, keepdim=True)).where(self.counts > 0, floor)
        return covered / covered.sum(2, keepdim=True)


class Quantities:
    """An answer is a distribution, in the layout that `Buckets.answer` describes.

    Its mean is that of the target itself. The rest describes the warped target.
    """

    def __init__(self, labels: Tensor, network: Network, warp: Warp) -> None:
        assert network.borders is not None
        self.labels, self.warp = warp.apply(labels), warp
        self.buckets = Buckets(network.borders)
        self.answer_size, self.estimate_size = self.buckets.answer_size, 1

    def passes(self, labels: Tensor, real: Tensor) -> Tensor:
        return ((labels != labels[:, :1]) & real).any(1).long()

    def coding(self, labels: Tensor, real: Tensor, class_order: Tensor, passes: int) -> Coding:
        # Each context scales its own targets. Starting from its first one keeps a constant exact.
        offsets = labels - labels[:, :1]
        mean = _mean_of_real(offsets, real)
        centred = (offsets - mean) * real
        scale = _mean_of_real(centred.square(), real).sqrt()
        standardised = centred / scale.where(scale > 0, 1)
        centre = labels[:, :1] + mean
        return _QuantityCoding(standardised, real, centre, scale, self.buckets, self.warp)


class _QuantityCoding(NamedTuple):
    standardised: Tensor
    real: Tensor
    centre: Tensor  # (contexts, 1), like the next
    scale: Tensor
    buckets: Buckets
    warp: Warp

    def label_cells(self) -> list[Tensor]:
        return [self.standardised.float()]

    def answers(self, logits: list[Tensor]) -> Tensor:
        probabilities = logits[0].double().softmax(-1)
        mean = (probabilities * self._as_targets(self.buckets.means)[:, None]).sum(-1)
        return self.buckets.answer(probabilities, mean, self.centre, self.scale)

    def answers_without_backbone(self) -> Tensor:
        histogram = self.buckets.histogram(self.standardised, self.real)[:, None]
        targets = self._as_targets(self.standardised)
        mean = targets[:, :1] + _mean_of_real(targets - targets[:, :1], self.real)
        return self.buckets.answer(histogram, mean, self.centre, self.scale)

    def _as_targets(self, standardised: Tensor) -> Tensor:
        return self.warp.undo(self.centre + self.scale * standardised)


def _mean_of_real(values: Tensor, real: Tensor) -> Tensor:
    """Each context's mean without its padding: (contexts, 1)."""
    return (values * real).sum(1, keepdim=True) / real.sum(1, keepdim=True)
