"""LE-TabPFN: embed the rows, retrieve each query's nearest, and predict it from those alone."""

import copy
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from tabpfn_ext.backbone.docstrings import with_shared_docs
from tabpfn_ext.backbone.estimator import (
    POSITIVE_INTEGER,
    BackboneEstimator,
    Classifier,
    QuantileRegressor,
    RunDetails,
    device_cache,
)
from tabpfn_ext.backbone.progress import Advance
from tabpfn_ext.contexts.classes import Classes
from tabpfn_ext.contexts.quantities import Quantities
from tabpfn_ext.contexts.routing import Routing
from tabpfn_ext.contexts.runner import ContextRunner, Runner
from tabpfn_ext.contexts.task import Task
from tabpfn_ext.contexts.training import TablePreparer
from tabpfn_ext.early_exit.store import find_heads
from tabpfn_ext.localization.context_size import SIZES, choose_context_size
from tabpfn_ext.localization.embedding import MAX_DIMENSIONS, RAW_FEATURES, Embedding
from tabpfn_ext.localization.exits import exit_by_purity
from tabpfn_ext.localization.search import nearest, without_own_rows
from tabpfn_ext.localization.selector import ContextSelector, Rows, TrainingRows
from tabpfn_ext.localization.selectors.nearest import NearestRows
from tabpfn_ext.localization.selectors.random_rows import RandomRows
from tabpfn_ext.localization.selectors.shared import SharedNeighborhoods
from tabpfn_ext.tables.encoding import Table

SELECTORS: dict[str, Callable[[], ContextSelector]] = {
    "per_query": NearestRows,
    "remote": partial(NearestRows, farthest=True),
    "shared": SharedNeighborhoods,
}
MOST_TOTAL_ROWS = 10_000  # whose means are matched to the targets' total


class Localization(BackboneEstimator):
    """The paper's method, for either task."""

    n_neighbors: int | str
    readout_layer: int | str
    contexts: str | ContextSelector
    early_exit: bool = False
    heads: Any
    _task_type: type[Task]

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BackboneEstimator._parameter_constraints,
        "n_neighbors": [POSITIVE_INTEGER, StrOptions({"auto"})],
        "readout_layer": [
            Interval(Integral, RAW_FEATURES, None, closed="left"),
            StrOptions({"auto", "last"}),
        ],
        "contexts": [StrOptions(set(SELECTORS)), ContextSelector],
        "early_exit": ["boolean"],
    }

    @with_shared_docs
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """{fit}"""
        with self._fitting(X, y, groups, drop_copies=True) as (examples, seed):
            self._preparer = TablePreparer()
            self._training = self._preparer.fit(examples, self._task_type, seed).thinned()
            if self.early_exit:
                self._heads = find_heads(self.heads, self.backbone_, self._network.runtime)
            self._within_memory(self._fit_retrieval)
        return self

    def _fit_retrieval(self) -> None:
        training, network, budget = self._training, self._network, self._budget
        rows, labels = len(training.features), training.task.labels
        size = min(rows, SIZES[-1] if self.n_neighbors == "auto" else int(self.n_neighbors))
        self.selector_ = self._new_selector(is_long=size < rows)
        self.localized_ = not isinstance(self.selector_, RandomRows)

        # 1. Embed every training row against one fixed random context, once they are needed.
        columns, usual_layer = self.selector_._space(training, network)
        self._embedding = Embedding(training, columns, self._layer(usual_layer), network)
        points = partial(self._embedding.training_points, budget, self.progress)

        if self.n_neighbors == "auto" and size < rows:
            size = choose_context_size(training, points(), columns, self._new_runner(), budget)
        self.context_rows_ = size
        self.selector_.fit(
            TrainingRows(training.features, budget, points, labels, size, training.seed)
        )
        if not self.localized_:  # there is one context: run it now, as tabpfn's cache does
            row = training.features[:1]
            self._runner.predict(self.selector_.select(self._embedded(row)), row)

    def _predict(self, table: Table, levels: np.ndarray, advance: Advance) -> np.ndarray:
        results, layers, lengths = [], 0.0, 0.0
        for features in self._preparer.in_chunks(table, self._budget, self._load(len(levels))):
            queries = self._embedded(features)  # 2. embed the queries against the same context
            selection = self.selector_.select(queries)  # 3. retrieve their nearest rows
            answers = self._runner.predict(selection, features, levels, advance)  # 4. predict
            results.append(answers.mean(self._training))
            layers += answers.routing.mean(answers.depths).sum()
            lengths += answers.routing.mean(answers.routing.lengths).sum()
        self._last_prediction.exit_layer = round(layers / len(table), 9)
        self._last_prediction.context_rows = round(lengths / len(table), 9)
        return self._training.task.restored(np.concatenate(results))

    @with_shared_docs
    def context_weights(self, X: Any) -> sparse.csr_array:
        """{context_weights}"""
        parts = []
        with self._predicting(X) as (table, _):
            for features in self._preparer.in_chunks(table, self._budget, self._load(0)):
                selection = self.selector_.select(self._embedded(features))
                routing = Routing.of(selection, len(features), self._training, self.n_estimators)
                parts.append(routing.row_weights(self._training))
        return sparse.csr_array(sparse.vstack(parts))

    @with_shared_docs
    def prepared_features(self, X: Any = None) -> np.ndarray:
        """{prepared_features}"""
        check_is_fitted(self)
        if X is None:
            return self._training.features[self._training.in_users_order()]
        return self._preparer.transform(self._query_table(X))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Find each row's nearest training rows in the embedding, nearest first.

        With `contexts="per_query"` they are the row's context. With `"remote"`, the farthest
        rows are returned, since those are.

        Parameters
        ----------
        X : DataFrame, array or list of shape (n_queries, n_features), default=None
            The rows to look up. None means the training rows, none of which is its own neighbour.
        n_neighbors : int, default=None
            How many to return. None means as many as a context has.
        return_distance : bool, default=False
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        positions : ndarray of shape (n_queries, n_neighbors)
            Positions in the training table.
        """
        check_is_fitted(self)
        most = len(self._training.features) - (X is None)
        count = min(self.context_rows_, most) if n_neighbors is None else n_neighbors
        if not isinstance(count, Integral) or not 1 <= int(count) <= most:
            raise ValueError(f"n_neighbors must be a whole number from 1 to {most}, not {count!r}.")
        with self._transient.lock:
            points = self._embedding.training_points(self._budget, self.progress)
            search = partial(nearest, budget=self._budget, farthest=self.contexts == "remote")
            if X is None:
                own_rows = self._training.in_users_order()
                found = without_own_rows(search(points, points[own_rows], count + 1), own_rows)
            else:
                found = search(points, self._embedded(self.prepared_features(X)).embedding, count)
        positions = self._training.source_rows[found.rows]
        return (found.distances, positions) if return_distance else positions

    def _new_selector(self, is_long: bool) -> ContextSelector:
        if isinstance(self.contexts, ContextSelector):
            return copy.deepcopy(self.contexts)
        return SELECTORS[self.contexts]() if is_long else RandomRows()

    def _layer(self, usual: int) -> int:
        depth = self._network.depth
        layer = int({"auto": usual, "last": depth}.get(str(self.readout_layer), self.readout_layer))
        if layer > depth:
            raise ValueError(f"readout_layer is {layer}, but there are {depth} layers.")
        return layer

    def _embedded(self, features: np.ndarray) -> Rows:
        budget = self._budget
        return Rows(features, budget, partial(self._embedding.transform, features, budget))

    def _load(self, quantiles: int) -> int:
        """What each query holds on its way, counted in columns of a table."""
        answers = (self._training.task.width + quantiles) * max(4, self.n_estimators)
        own_context = 0 if self.selector_.reuses_contexts else self.context_rows_
        return answers + own_context + MAX_DIMENSIONS // 8

    @device_cache
    def _runner(self) -> Runner:
        return self._new_runner(self.selector_.reuses_contexts, self.early_exit)

    def _new_runner(self, keep: bool = False, exits: bool = False) -> Runner:
        rows, depth = len(self._training.features), self._network.depth
        early_exit = exit_by_purity(self._heads, rows, depth) if exits else None
        return ContextRunner(self._training, self.n_estimators, self._budget, keep, early_exit)

    def _details(self) -> RunDetails:
        last = self._last_prediction
        details: RunDetails = {"context_rows": self.context_rows_, "localized": self.localized_}
        if isinstance(self.contexts, ContextSelector) and last.context_rows is not None:
            # Only its selections tell what a selector of the user's does.
            is_local = last.context_rows < len(self._training.features)
            details = {"context_rows": round(last.context_rows), "localized": is_local}
        if self.early_exit and last.exit_layer is not None:
            details["exit_layer"] = last.exit_layer
        return details


@with_shared_docs
class LETabPFNClassifier(Classifier, Localization):
    """TabPFN on local contexts, for tables of any length.

    Each query is predicted from its nearest training rows in TabPFN's own embedding.

    Parameters
    ----------
    {localized parameters}
    early_exit : bool, default=False
        Whether nearly pure contexts stop before the last layer.
    n_estimators : int, default=1
        Ensemble members, which differ in the order of columns, classes and category codes.
    {class_weight}
    heads : "auto" or path, default="auto"
        The exit heads, for `early_exit`.
    {runtime parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    {localized attributes}
    {fitted attributes}

    See Also
    --------
    ForestTabPFNClassifier : Local contexts from trees, with nothing to tune.

    References
    ----------
    * Towards Localization via Data Embedding for TabPFN. Table Representation Learning
      workshop, NeurIPS 2024. https://openreview.net/forum?id=LFyQyV5HxQ

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LETabPFNClassifier(n_neighbors=64, backbone="mini").fit(X, y)
    >>> model.predict(X[[0, -10]])
    array([0, 2])
    """

    _task_type = Classes

    def __init__(
        self,
        n_neighbors: int | str = 1024,
        readout_layer: int | str = "auto",
        contexts: str | ContextSelector = "per_query",
        early_exit: bool = False,
        n_estimators: int = 1,
        *,
        class_weight: dict | str | None = None,
        heads: Any = "auto",
        backbone: Any = "auto",
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = 0,
        memory_mb: float | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.readout_layer = readout_layer
        self.contexts = contexts
        self.early_exit = early_exit
        self.n_estimators = n_estimators
        self.class_weight = class_weight
        self.heads = heads
        self.backbone = backbone
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.memory_mb = memory_mb
        self.progress = progress


@with_shared_docs
class LETabPFNRegressor(QuantileRegressor, Localization):
    """TabPFN's regressor on local contexts, for tables of any length.

    It carries the paper's method over to regression. Each context scales its own targets.

    Parameters
    ----------
    {localized parameters}
    n_estimators : int, default=1
        Ensemble members, which differ in the order of columns and category codes.
    {runtime parameters}

    Attributes
    ----------
    {localized attributes}
    {fitted attributes}

    References
    ----------
    * Towards Localization via Data Embedding for TabPFN. Table Representation Learning
      workshop, NeurIPS 2024. https://openreview.net/forum?id=LFyQyV5HxQ

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = LETabPFNRegressor(n_neighbors=128, backbone="mini").fit(X, y)
    >>> model.predict_quantiles(X[:3], [0.05, 0.95]).shape
    (3, 2)
    """

    _task_type = Quantities

    def __init__(
        self,
        n_neighbors: int | str = 1024,
        readout_layer: int | str = "auto",
        contexts: str | ContextSelector = "per_query",
        n_estimators: int = 1,
        *,
        backbone: Any = "auto",
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = 0,
        memory_mb: float | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.readout_layer = readout_layer
        self.contexts = contexts
        self.n_estimators = n_estimators
        self.backbone = backbone
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.memory_mb = memory_mb
        self.progress = progress

    def _fit_retrieval(self) -> None:
        super()._fit_retrieval()
        # Overlapping contexts hold some rows more often than others, and a long tail's total rests
        # on a few rows. With a context for each query, measuring that would take too long.
        task = cast(Quantities, self._training.task)
        if self.localized_ and self.selector_.reuses_contexts and task.has_one_long_tail:
            rows = self._training.features[:MOST_TOTAL_ROWS]
            answers = self._runner.predict(self.selector_.select(self._embedded(rows)), rows)
            task.match_total(answers.mean(self._training))
