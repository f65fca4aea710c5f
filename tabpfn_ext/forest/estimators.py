"""Boosted-TabPFN: base models answer first, and TabPFN refines where they are unsure."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from tabpfn_ext.backbone.docstrings import with_shared_docs
from tabpfn_ext.backbone.estimator import (
    POSITIVE_INTEGER,
    BackboneEstimator,
    Classifier,
    QuantileRegressor,
    RunDetails,
)
from tabpfn_ext.backbone.progress import Advance, progress_bar
from tabpfn_ext.contexts.classes import Classes
from tabpfn_ext.contexts.quantities import Quantities
from tabpfn_ext.contexts.relevance import column_relevance, draw_columns
from tabpfn_ext.contexts.task import Task
from tabpfn_ext.contexts.training import TablePreparer
from tabpfn_ext.early_exit.store import heads_at_hand
from tabpfn_ext.forest.base_models import BaseModels
from tabpfn_ext.forest.clock import Clock
from tabpfn_ext.forest.design import Designer, affordable_rows
from tabpfn_ext.forest.refiner import Refiner
from tabpfn_ext.forest.scoring import ClassScoring, QuantityScoring, Scoring
from tabpfn_ext.tables.encoding import Table
from tabpfn_ext.tables.labels import subsample

RELEVANCE_TREES = 8
# After a product, the threads of numpy's BLAS go on spinning, on the cores that LightGBM and the
# backbone need next. That costs more than the threads gain, so the forest leaves it just one.
_BLAS = ThreadpoolController().select(user_api="blas")


class _ForestTabPFN(BackboneEstimator):
    n_trees: int | str
    context_rows: int | str
    boosting: bool
    time_limit: float | None
    heads: Any = None
    _task_type: type[Task]
    _scoring_type: type[Scoring]

    _max_features = 2_000
    trains_heads = False
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BackboneEstimator._parameter_constraints,
        "n_trees": [Interval(Integral, 0, None, closed="left"), StrOptions({"auto"})],
        "context_rows": [POSITIVE_INTEGER, StrOptions({"auto"})],
        "boosting": ["boolean"],
        "time_limit": [Interval(Real, 0, None, closed="neither"), None],
    }

    @with_shared_docs
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """{fit}"""
        clock = Clock(self.time_limit)
        with (
            self._fitting(X, y, groups, drop_copies=True) as (examples, seed),
            progress_bar(self.progress, "Fitting", 2) as advance,
            _BLAS.limit(limits=1),
        ):
            # 1. Prepare the columns, of as many rows as there is time for, and see which matter.
            most_rows = affordable_rows(self.n_features_in_, clock.seconds)
            examples = examples.take(subsample(examples.labels, most_rows, seed))
            self._preparer = TablePreparer("spelling")
            self._training = training = self._preparer.fit(examples, self._task_type, seed)
            relevance = column_relevance(training, RELEVANCE_TREES)

            # 2. Fit the base models, and learn from their held-out scores where they are unsure.
            self._scoring = scoring = self._scoring_type(training.task)
            self._base = BaseModels(training, scoring, relevance, self.boosting, clock, advance)
            scores = self._base.held_out
            scoring.learn(scores, training.groups, is_boosted=self.boosting)
            unsure = training.groups.thinned(np.flatnonzero(scoring.is_unsure(scores)), seed)

            # 3. Design a forest for those rows, by what it would cost.
            heads = heads_at_hand(self.heads, self.backbone_)
            designer = Designer(self._network, heads, relevance, scoring.columns_shown)
            seconds = designer.allowed_seconds(len(scores), self.boosting, clock.seconds)
            trees = self.n_trees if training.is_learnable else 0
            design = designer.choose(len(unsure), seconds, trees, self.context_rows)
            columns = draw_columns(relevance, design.columns, design.trees, seed)

            # 4. Grow it while that pays, and take TabPFN's share from the rows that it held out.
            self._refiner = refiner = Refiner(training, scores, scoring, design, heads)
            self._within_memory(lambda: refiner.grow(columns, self._budget, clock, advance))

            self.n_trees_, self.depth_ = len(refiner.forest.trees), design.depth
            self.context_rows_, self.context_columns_ = design.context_rows, design.columns
            self.localized_ = design.context_rows < len(scores)
            self.boosted_share_ = refiner.base_share if self.boosting else None
            sources = self._preparer.sources
            self.feature_importances_ = np.bincount(sources, relevance, self.n_features_in_)
        return self

    def _predict(self, table: Table, levels: np.ndarray, advance: Advance) -> np.ndarray:
        task, budget, results = self._training.task, self._budget, []
        load = (task.width + len(levels)) * (2 + self.n_trees_)
        with _BLAS.limit(limits=1):
            for features in self._preparer.in_chunks(table, budget, load):
                scores = self._base.predict(features)  # 1. ask the base models
                blend = self._refiner.blend(features, scores, levels, budget)  # 2. and then TabPFN
                results.append(self._scoring.answers(blend))
                advance(len(features))
        return task.restored(np.concatenate(results))

    @with_shared_docs
    def context_weights(self, X: Any) -> sparse.csr_array:
        """{context_weights}"""
        return self._refiner.row_weights(self.prepared_features(X))

    @with_shared_docs
    def prepared_features(self, X: Any = None) -> np.ndarray:
        """{prepared_features}"""
        check_is_fitted(self)
        if X is None:
            return self._training.features[self._training.in_users_order()]
        return self._preparer.transform(self._query_table(X))

    @property
    def exits_early(self) -> bool:
        return super().exits_early and self.n_trees != 0

    def _member_count(self) -> int:
        return self.n_trees_

    def _details(self) -> RunDetails:
        if not self.n_trees_:  # the base models alone have no contexts to describe
            return {}
        return {"context_rows": self.context_rows_, "localized": self.localized_}


@with_shared_docs
class ForestTabPFNClassifier(Classifier, _ForestTabPFN):
    """Boosted trees and a kernel ridge, refined by TabPFN: for any table, with nothing to tune.

    The base models answer every row. Where they are unsure, TabPFN answers again from the row's
    leaf in each of a few randomised trees, and held-out rows decide its share. This is our own
    variant of localization; TabPFN has been put into trees and joined with boosting before.

    Parameters
    ----------
    {forest parameters}
    {class_weight}
    heads : "auto", path or None, default="auto"
        Exit heads, with which contexts stop before the last layer. `"auto"` takes the backbone's
        if they are bundled or have been trained. None are ever trained here.
    {runtime parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    {forest attributes}
    {fitted attributes}

    References
    ----------
    * Towards Localization via Data Embedding for TabPFN. Table Representation Learning
      workshop, NeurIPS 2024. https://openreview.net/forum?id=LFyQyV5HxQ
    * A divide-and-conquer study of TabPFN v2. https://arxiv.org/abs/2502.17361
    * PFN-Boost. https://arxiv.org/abs/2502.02672

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ForestTabPFNClassifier(backbone="mini").fit(X, y).predict(X[[0, -10]])
    array([0, 2])
    """

    _task_type, _scoring_type = Classes, ClassScoring

    def __init__(
        self,
        n_trees: int | str = "auto",
        context_rows: int | str = "auto",
        boosting: bool = True,
        *,
        time_limit: float | None = None,
        class_weight: dict | str | None = None,
        heads: Any = "auto",
        backbone: Any = "auto",
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = 0,
        memory_mb: float | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.n_trees = n_trees
        self.context_rows = context_rows
        self.boosting = boosting
        self.time_limit = time_limit
        self.class_weight = class_weight
        self.heads = heads
        self.backbone = backbone
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.memory_mb = memory_mb
        self.progress = progress


@with_shared_docs
class ForestTabPFNRegressor(QuantileRegressor, _ForestTabPFN):
    """Boosted trees and a kernel ridge, refined by TabPFN's regressor, with nothing to tune.

    It works as `ForestTabPFNClassifier` does. The base models get a distribution from their
    held-out errors, and the shares apply to the quantiles as they do to the mean.

    Parameters
    ----------
    {forest parameters}
    {runtime parameters}

    Attributes
    ----------
    {forest attributes}
    {fitted attributes}

    References
    ----------
    * Towards Localization via Data Embedding for TabPFN. Table Representation Learning
      workshop, NeurIPS 2024. https://openreview.net/forum?id=LFyQyV5HxQ

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ForestTabPFNRegressor(backbone="mini").fit(X, y)
    >>> model.predict_quantiles(X[:3], [0.05, 0.95]).shape
    (3, 2)
    """

    _task_type, _scoring_type = Quantities, QuantityScoring

    def __init__(
        self,
        n_trees: int | str = "auto",
        context_rows: int | str = "auto",
        boosting: bool = True,
        *,
        time_limit: float | None = None,
        backbone: Any = "auto",
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = 0,
        memory_mb: float | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.n_trees = n_trees
        self.context_rows = context_rows
        self.boosting = boosting
        self.time_limit = time_limit
        self.backbone = backbone
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.memory_mb = memory_mb
        self.progress = progress
