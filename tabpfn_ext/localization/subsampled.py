"""Subsampled-TabPFN: the baseline that LE-TabPFN is measured against."""

from typing import Any, ClassVar

from tabpfn_ext.backbone.docstrings import with_shared_docs
from tabpfn_ext.backbone.estimator import (
    POSITIVE_INTEGER,
    Classifier,
    QuantileRegressor,
    RunDetails,
)
from tabpfn_ext.contexts.classes import Classes
from tabpfn_ext.contexts.quantities import Quantities
from tabpfn_ext.localization.le_tabpfn import Localization
from tabpfn_ext.localization.selectors.random_rows import RandomRows


class _Subsampled(Localization):
    """LE-TabPFN without its retrieval."""

    n_rows: int
    readout_layer = "auto"
    contexts = RandomRows()

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Localization._parameter_constraints,
        "n_rows": [POSITIVE_INTEGER],
    }

    @property
    def n_neighbors(self) -> int:  # type: ignore[override]
        return self.n_rows

    def _details(self) -> RunDetails:
        return {"context_rows": self.context_rows_}


@with_shared_docs
class SubsampledTabPFNClassifier(Classifier, _Subsampled):
    """TabPFN with one random context for all queries.

    It prepares columns as `LETabPFNClassifier` does, so the two differ only in their contexts.

    Parameters
    ----------
    n_rows : int, default=1024
        Training rows in the context.
    n_estimators : int, default=1
        Ensemble members, which differ in the order of columns, classes and category codes.
    {class_weight}
    {runtime parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    context_rows_ : int
        The rows in the context: `n_rows`, or all of a shorter table.
    {fitted attributes}

    References
    ----------
    * Towards Localization via Data Embedding for TabPFN. Table Representation Learning
      workshop, NeurIPS 2024. https://openreview.net/forum?id=LFyQyV5HxQ

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> SubsampledTabPFNClassifier(n_rows=64, backbone="mini").fit(X, y).predict(X[[0, -10]])
    array([0, 2])
    """

    _task_type = Classes

    def __init__(
        self,
        n_rows: int = 1024,
        n_estimators: int = 1,
        *,
        class_weight: dict | str | None = None,
        backbone: Any = "auto",
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = 0,
        memory_mb: float | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.n_rows = n_rows
        self.n_estimators = n_estimators
        self.class_weight = class_weight
        self.backbone = backbone
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.memory_mb = memory_mb
        self.progress = progress


@with_shared_docs
class SubsampledTabPFNRegressor(QuantileRegressor, _Subsampled):
    """TabPFN's regressor with one random context for all queries.

    Parameters
    ----------
    n_rows : int, default=1024
        Training rows in the context.
    n_estimators : int, default=1
        Ensemble members, which differ in the order of columns and category codes.
    {runtime parameters}

    Attributes
    ----------
    context_rows_ : int
        The rows in the context: `n_rows`, or all of a shorter table.
    {fitted attributes}

    References
    ----------
    * Towards Localization via Data Embedding for TabPFN. Table Representation Learning
      workshop, NeurIPS 2024. https://openreview.net/forum?id=LFyQyV5HxQ

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = SubsampledTabPFNRegressor(n_rows=256, backbone="mini").fit(X, y)
    >>> model.predict_quantiles(X[:3], [0.05, 0.95]).shape
    (3, 2)
    """

    _task_type = Quantities

    def __init__(
        self,
        n_rows: int = 1024,
        n_estimators: int = 1,
        *,
        backbone: Any = "auto",
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = 0,
        memory_mb: float | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.n_rows = n_rows
        self.n_estimators = n_estimators
        self.backbone = backbone
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.memory_mb = memory_mb
        self.progress = progress
