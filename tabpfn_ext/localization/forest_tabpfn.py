"""Forest-TabPFN and Boosted-TabPFN: our variant, whose contexts are the leaves of trees."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from tabpfn_ext.backbone.estimator import POSITIVE_INTEGER, RunDetails
from tabpfn_ext.localization.blending import ScoreColumns, pooled
from tabpfn_ext.localization.boosting import CrossFittedBoosting
from tabpfn_ext.localization.docstrings import with_shared_docs
from tabpfn_ext.localization.estimator import LocalClassifier, LocalEstimator, LocalRegressor
from tabpfn_ext.localization.forest_design import TYPICAL_SHARE, ForestDesign, Trials
from tabpfn_ext.localization.predictor import Answers
from tabpfn_ext.localization.relevance import column_relevance, draw_columns, useful_column_count
from tabpfn_ext.localization.selector import ContextSelector, Rows
from tabpfn_ext.localization.selectors.leaves import TreeLeaves
from tabpfn_ext.tables.labels import class_count

TREES, TREES_WITH_BOOSTING = 8, 4  # the boosted trees are an ensemble already
# A wider backbone makes use of longer contexts, so lengths start as multiples of its width.
CONTEXT_WIDTHS, CONTEXT_WIDTHS_WITH_BOOSTING, ONE_CONTEXT_WIDTHS = 3, 5, 16
FEWEST_ROWS_FOR_TRIALS = 24
FEWEST_ROWS_FOR_BOOSTING = 200  # below this the trees can hardly split


class _ForestTabPFN(LocalEstimator):
    n_trees: int | str
    context_rows: int | str
    boosting: bool

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LocalEstimator._parameter_constraints,
        "n_trees": [POSITIVE_INTEGER, StrOptions({"auto"})],
        "context_rows": [POSITIVE_INTEGER, StrOptions({"auto"})],
        "boosting": ["boolean"],
    }

    def _prepare_training_rows(self, encoded: np.ndarray, labels: np.ndarray) -> None:
        super()._prepare_training_rows(encoded, labels)
        longest = ONE_CONTEXT_WIDTHS * self._network.width
        self.localized_ = len(labels) > (
            longest if self.context_rows == "auto" else int(self.context_rows)
        )
        self._scores = None
        has_variety = (labels != labels[0]).any()
        if self.boosting and has_variety and len(labels) >= FEWEST_ROWS_FOR_BOOSTING:
            self._boosting = CrossFittedBoosting(self._encoder.categories_, self._seed)
            self._scores = ScoreColumns(class_count(labels), self._warp)
            out_of_fold = self._boosting.fit_predict(encoded, labels)[self._order]
            self._features = np.column_stack([self._features, self._scores.of(out_of_fold)])

    def _prepare_queries(self, encoded: np.ndarray) -> np.ndarray:
        features = super()._prepare_queries(encoded)
        if self._scores is None:
            return features
        return np.column_stack([features, self._scores.of(self._boosting.predict(encoded))])

    def _member_count(self) -> int:
        if self.n_trees != "auto":
            return int(self.n_trees)
        return TREES_WITH_BOOSTING if self._scores and self.localized_ else TREES

    def _fit_selector(self) -> ContextSelector:
        own_columns = self._features[:, : len(self._preparer.levels)]
        relevance = column_relevance(own_columns, self._labels, self._seed)
        design = self._choose_design(relevance)
        self.n_trees_, self.context_rows_ = self._member_count(), design.context_rows
        self.context_columns_, self.boosted_share_ = design.columns, design.boosted_share
        columns = draw_columns(relevance, design.columns, self.n_trees_, self._seed)
        selector = TreeLeaves(columns, None if design.boosted_share is None else self._scores)
        selector.fit(self._training_rows(design.context_rows))
        if not self.localized_:
            self._run_only_context(selector)
        return selector

    def _choose_design(self, relevance: np.ndarray) -> ForestDesign:
        rows, width = len(self._labels), self._network.width
        if not self.localized_:
            length = rows
        elif self.context_rows == "auto":
            length = width * (CONTEXT_WIDTHS_WITH_BOOSTING if self._scores else CONTEXT_WIDTHS)
        else:
            length = int(self.context_rows)
        columns = useful_column_count(relevance, self._network, self.localized_)
        start = ForestDesign(length, columns, TYPICAL_SHARE if self._scores else None)
        if rows < FEWEST_ROWS_FOR_TRIALS:
            return start
        trials = Trials(self._training_rows(length), relevance, self._scores, self._predictor)
        if not self.localized_:
            return trials.for_one_context(start)
        return trials.for_leaves(start, fixed_length=self.context_rows != "auto")

    def _combine(self, answers: Answers, queries: Rows) -> np.ndarray:
        assert isinstance(self.selector_, TreeLeaves)
        if self.selector_.background is not None:
            answers = self.selector_.background.fill_in(answers, self._labels)
        estimates = pooled(answers, self._labels)
        if self._scores is None or self.boosted_share_ is None:
            return estimates
        return self._scores.blend(estimates, queries.features, self.boosted_share_)

    def _details(self) -> RunDetails:
        return {"context_rows": self.context_rows_, "localized": self.localized_}


@with_shared_docs
class ForestTabPFNClassifier(_ForestTabPFN, LocalClassifier):
    """TabPFN in the leaves of randomised trees, for tables of any size, with nothing to tune.

    Each tree divides the training rows into leaves, and TabPFN predicts a query from the rows of
    its leaf, on that tree's own draw of the relevant columns. A short table is one context, seen
    by several members. This is our own variant of localization [1]_; TabPFN has been put into
    trees [2]_ and joined with boosting [3]_ before.

    Parameters
    ----------
    n_trees : int or "auto", default="auto"
        Trees, each of which is one ensemble member. `"auto"` is 8, or 4 beside boosted trees.
    context_rows : int or "auto", default="auto"
        The typical length of a leaf. `"auto"` chooses it on held-out training rows.
    boosting : bool, default=True
        Whether boosted trees add their out-of-fold score as a column, and a share of the answer.
        On a table that is one context, they are used only if held-out rows show that they help.
    {class_weight}
    {runtime parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_trees_, context_rows_, context_columns_ : int
        The trees, the typical length of their leaves, and the columns that each one shows.
    boosted_share_ : float or None
        The boosted trees' share of the answer, or None if they are not used.
    localized_ : bool
        False if the whole training set is the only context.
    {fitted attributes}

    References
    ----------
    .. [1] Towards Localization via Data Embedding for TabPFN. Table Representation Learning
       workshop, NeurIPS 2024. https://openreview.net/forum?id=LFyQyV5HxQ
    .. [2] A divide-and-conquer study of TabPFN v2. https://arxiv.org/abs/2502.17361
    .. [3] PFN-Boost. https://arxiv.org/abs/2502.02672

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ForestTabPFNClassifier(backbone="mini").fit(X, y).predict(X[[0, -10]])
    array([0, 2])
    """

    def __init__(
        self,
        n_trees: int | str = "auto",
        context_rows: int | str = "auto",
        boosting: bool = True,
        *,
        class_weight: dict | str | None = None,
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
        self.class_weight = class_weight
        self.backbone = backbone
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.memory_mb = memory_mb
        self.progress = progress


@with_shared_docs
class ForestTabPFNRegressor(_ForestTabPFN, LocalRegressor):
    """TabPFN's regressor in the leaves of randomised trees, with nothing to tune.

    It works as `ForestTabPFNClassifier` does. Each leaf scales its own targets, and a query's
    distribution is the mixture of its leaves'. The boosted trees have a share in `predict` only.

    Parameters
    ----------
    n_trees : int or "auto", default="auto"
        Trees, each of which is one ensemble member. `"auto"` is 8, or 4 beside boosted trees.
    context_rows : int or "auto", default="auto"
        The typical length of a leaf. `"auto"` chooses it on held-out training rows.
    boosting : bool, default=True
        Whether boosted trees add their out-of-fold estimate as a column, and a share of the answer.
    {runtime parameters}

    Attributes
    ----------
    n_trees_, context_rows_, context_columns_ : int
        The trees, the typical length of their leaves, and the columns that each one shows.
    boosted_share_ : float or None
        The boosted trees' share of the answer, or None if they are not used.
    localized_ : bool
        False if the whole training set is the only context.
    {fitted attributes}

    References
    ----------
    .. [1] Towards Localization via Data Embedding for TabPFN. Table Representation Learning
       workshop, NeurIPS 2024. https://openreview.net/forum?id=LFyQyV5HxQ

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ForestTabPFNRegressor(backbone="mini").fit(X, y)
    >>> model.predict_quantiles(X[:3], [0.05, 0.95]).shape
    (3, 2)
    """

    def __init__(
        self,
        n_trees: int | str = "auto",
        context_rows: int | str = "auto",
        boosting: bool = True,
        *,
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
        self.backbone = backbone
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.memory_mb = memory_mb
        self.progress = progress
