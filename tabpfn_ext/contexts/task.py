"""All that differs between classification and regression. An estimator's class names its task.

An answer is a row of numbers: a probability for each class, or a mean followed by quantiles.
"""

from typing import Any, Protocol, Self

import numpy as np
from torch import Tensor

from tabpfn_ext.backbone.network import Network

NO_LEVELS = np.empty(0)


class Coding(Protocol):
    """How one context presents its labels to the backbone, and reads the backbone's outputs."""

    label_cells: list[Tensor]  # for each pass; none if the labels are all the same
    needs_calibration: bool

    def calibrate(self, logits: list[Tensor]) -> None:
        """Learn from each pass's logits for the context's own rows, which come part by part."""

    def answers(self, logits: list[Tensor], levels: np.ndarray) -> np.ndarray:
        """Map each pass's logits (queries, outputs) to answers (queries, answer size)."""

    def answer_from_labels(self, levels: np.ndarray) -> np.ndarray:
        """The one answer that the labels give without the backbone."""


class Task(Protocol):
    labels: np.ndarray  # of the training rows: class numbers, or targets of about unit size
    width: int  # of an answer without quantiles
    varies: bool  # whether there are two different labels
    target_type: str  # in scikit-learn's words
    tree_type: Any

    def __init__(self, labels: np.ndarray) -> None: ...

    def take(self, rows: np.ndarray) -> Self:
        """The same task, with only these training rows."""

    def as_columns(self, rows: np.ndarray | slice) -> np.ndarray:
        """The answers (rows, width) that would be exactly right for these training rows."""

    def coding(self, rows: np.ndarray, class_order: np.ndarray, network: Network) -> Coding: ...

    def cells_for_one_pass(self, rows: slice, network: Network) -> Tensor:
        """Label cells that fit into a single pass, even if that merges some classes."""

    def answers_of(
        self, estimator: Any, features: np.ndarray, rows: np.ndarray, queries: np.ndarray
    ) -> np.ndarray:
        """Fit a scikit-learn estimator on the `features` of these rows, and answer the queries."""

    def completed(self, answers: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Fill in what contexts of these lengths (...) could not know of answers (..., size)."""

    def restored(self, answers: np.ndarray) -> np.ndarray:
        """Bring final answers back to the user's units."""
