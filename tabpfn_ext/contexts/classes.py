"""The task of classification. `Task` and `Coding` describe the methods."""

import copy
from typing import Any, Self

import numpy as np
import torch
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor

from tabpfn_ext.backbone.classes import ClassSlots, passes_needed
from tabpfn_ext.backbone.network import Network


class Classes:
    tree_type = DecisionTreeClassifier

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = labels
        self.shares = np.bincount(labels) / len(labels)
        self.width = len(self.shares)
        self.varies = self.width > 1
        self.target_type = "multiclass" if self.width > 2 else "binary"

    def take(self, rows: np.ndarray) -> Self:
        part = copy.copy(self)
        part.labels = self.labels[rows]
        return part

    def as_columns(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.eye(self.width)[self.labels[rows]]

    def coding(self, rows: np.ndarray, class_order: np.ndarray, network: Network) -> "ClassCoding":
        return ClassCoding(self.labels[rows], class_order, network.max_classes)

    def cells_for_one_pass(self, rows: slice, network: Network) -> Tensor:
        _, dense, counts = np.unique(self.labels[rows], return_inverse=True, return_counts=True)
        if len(counts) > network.max_classes:  # the rarest classes are merged
            by_frequency = (-counts).argsort(kind="stable").argsort()
            dense = by_frequency.clip(max=network.max_classes - 1)[dense]
        return torch.from_numpy(dense)

    def answers_of(
        self, estimator: Any, features: np.ndarray, rows: np.ndarray, queries: np.ndarray
    ) -> np.ndarray:
        present, dense = np.unique(self.labels[rows], return_inverse=True)
        answers = np.zeros((len(queries), self.width))
        answers[:, present] = estimator.fit(features, dense).predict_proba(queries)
        return answers

    def completed(self, answers: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """A class that a context lacks must not get 0, or one such row makes the log loss infinite.

        Imagine one more row in the context, whose class is drawn from the whole table.
        """
        covered = np.where(answers > 0, answers, self.shares / (lengths[..., None] + 1))
        return covered / covered.sum(-1, keepdims=True)

    def restored(self, answers: np.ndarray) -> np.ndarray:
        return answers


class ClassCoding:
    """A class that the context lacks gets the probability 0."""

    needs_calibration = False

    def __init__(self, labels: np.ndarray, class_order: np.ndarray, max_classes: int) -> None:
        self._counts = np.bincount(labels, minlength=len(class_order))
        self._slots: list[ClassSlots] = []
        if (classes := int(np.count_nonzero(self._counts))) > 1:
            present, order = torch.from_numpy(self._counts > 0), torch.tensor(class_order)
            passes = passes_needed(classes, max_classes)
            self._slots = ClassSlots.assign(present[None], order, passes)
        self.label_cells = [slots.slot[0, torch.from_numpy(labels)] for slots in self._slots]

    def calibrate(self, logits: list[Tensor]) -> None:
        """Probabilities are taken as they are."""

    def answers(self, logits: list[Tensor], levels: np.ndarray) -> np.ndarray:
        pairs = zip(self._slots, logits, strict=True)
        scores = np.sum([slots.probabilities(each[None]).numpy()[0] for slots, each in pairs], 0)
        return scores / scores.sum(1, keepdims=True)

    def answer_from_labels(self, levels: np.ndarray) -> np.ndarray:
        return self._counts / self._counts.sum()
