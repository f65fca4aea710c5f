"""The seam for choosing contexts: which training rows answer a query, and with what weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tabpfn_ext.contexts.selection import Selection

if TYPE_CHECKING:
    from tabpfn_ext.backbone.budget import Budget
    from tabpfn_ext.backbone.network import Network
    from tabpfn_ext.contexts.training import Training


@dataclass
class Rows:
    """Rows of a table, as a selector sees them. Keep their arrays, not this object.

    Attributes
    ----------
    features : float32 array of shape (n_rows, n_columns)
        The prepared columns, with no missing values.
    embedding : float32 array of shape (n_rows, n_dimensions)
        The rows in TabPFN's embedding, at the estimator's `readout_layer`. It is computed on
        first use, so a selector that never reads it does not pay for it.
    budget : Budget
        The device and its memory, for `tabpfn_ext.localization.search.nearest`.
    """

    features: np.ndarray
    budget: "Budget"
    _embed: Callable[[], np.ndarray]

    @cached_property
    def embedding(self) -> np.ndarray:
        return self._embed()


@dataclass
class TrainingRows(Rows):
    """The training table. Its rows are shuffled, so any prefix is a random sample.

    Attributes
    ----------
    labels : array of shape (n_rows,)
        Class numbers from 0, or a regressor's targets as floats.
    context_rows : int
        The length of context that the estimator asks for, at most `n_rows`.
    seed : int
        The estimator's seed, for a selector that draws random numbers.
    """

    labels: np.ndarray
    context_rows: int
    seed: int


class ContextSelector(ABC):
    """Chooses the training rows that answer each query.

    Pass an instance as `LETabPFNClassifier(contexts=...)` or `LETabPFNRegressor(contexts=...)`.
    The estimator fits a copy, and runs the contexts in batches, through a cache and within its
    memory budget. It calls `select` on one chunk of queries at a time, so a query's contexts
    should not depend on the other queries.

    Attributes
    ----------
    reuses_contexts : bool, default=True
        Whether later queries may meet the same contexts. If not, nothing is cached.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import NearestNeighbors
    >>> from tabpfn_ext import ContextSelector, LETabPFNClassifier, Selection
    >>> class Manhattan(ContextSelector):
    ...     def fit(self, training):
    ...         self.index_ = NearestNeighbors(n_neighbors=training.context_rows, p=1)
    ...         self.index_.fit(training.embedding)
    ...     def select(self, queries):
    ...         return Selection(self.index_.kneighbors(queries.embedding)[1])
    >>> X, y = load_iris(return_X_y=True)
    >>> LETabPFNClassifier(64, contexts=Manhattan(), backbone="mini").fit(X, y).predict(X[:1])
    array([0])
    """

    reuses_contexts: bool = True

    @abstractmethod
    def fit(self, training: TrainingRows) -> Any:
        """Learn whatever `select` needs from the training rows. The return value is not used."""

    @abstractmethod
    def select(self, queries: Rows) -> Selection:
        """Say which contexts answer each of these queries."""

    def _space(self, training: "Training", network: "Network") -> tuple[np.ndarray, int]:
        """Mark the columns to embed, and name the layer for `readout_layer="auto"`."""
        return np.ones(training.features.shape[1], dtype=bool), network.depth

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
