"""The paper's method around any scikit-learn estimator: one fit for each context."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import HasMethods

from tabpfn_ext.backbone.docstrings import with_shared_docs
from tabpfn_ext.backbone.estimator import Classifier, Regressor
from tabpfn_ext.backbone.progress import Advance, ignore_progress
from tabpfn_ext.contexts.classes import Classes
from tabpfn_ext.contexts.quantities import Quantities
from tabpfn_ext.contexts.routing import Routing
from tabpfn_ext.contexts.runner import Answers, Runner
from tabpfn_ext.contexts.selection import Selection
from tabpfn_ext.contexts.task import NO_LEVELS
from tabpfn_ext.contexts.training import Training
from tabpfn_ext.localization.le_tabpfn import Localization
from tabpfn_ext.localization.selector import ContextSelector


class EstimatorRunner:
    """A `Runner` that fits a clone of `estimator` on each context."""

    def __init__(self, estimator: Any, training: Training) -> None:
        self._estimator, self._training = estimator, training

    def predict(
        self,
        selection: Selection,
        queries: np.ndarray,
        levels: np.ndarray = NO_LEVELS,
        advance: Advance = ignore_progress,
    ) -> Answers:
        features, task = self._training.features, self._training.task
        routing = Routing.of(selection, len(queries), self._training, members=1)
        values = np.zeros((*routing.weights.shape, task.width))
        for reading, places in zip(routing.readings, routing.queries_by_reading(), strict=True):
            rows, columns = reading.rows, reading.columns
            context = features[rows][:, columns].astype(float)
            asking = queries[places[0]][:, columns].astype(float)
            if np.ptp(task.labels[rows]) and np.ptp(context, axis=0).any():
                values[places] = task.answers_of(clone(self._estimator), context, rows, asking)
            else:  # there is nothing to learn, and many estimators would refuse to try
                values[places] = task.as_columns(rows).mean(0)
            advance(float(routing.weights[places].sum()))
        return Answers(values, np.zeros(routing.weights.shape), routing)


class _Localized(Localization):
    n_estimators = 1

    def __init__(
        self,
        estimator: Any,
        n_neighbors: int | str = 1024,
        contexts: str | ContextSelector = "per_query",
        *,
        readout_layer: int | str = "auto",
        backbone: Any = "auto",
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = 0,
        memory_mb: float | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.estimator = estimator
        self.n_neighbors = n_neighbors
        self.contexts = contexts
        self.readout_layer = readout_layer
        self.backbone = backbone
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.memory_mb = memory_mb
        self.progress = progress

    def _new_runner(self, keep: bool = False, exits: bool = False) -> Runner:
        return EstimatorRunner(self.estimator, self._training)


@with_shared_docs
class LocalizedClassifier(Classifier, _Localized):
    """Any classifier, fitted on each query's nearest rows in TabPFN's embedding.

    The contexts are those of `LETabPFNClassifier`, and the backbone serves only to find them.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        A clone of it is fitted on each context's prepared columns, which are numbers without gaps.
    {localized parameters}
    {runtime parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    {localized attributes}
    {fitted attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LocalizedClassifier(LogisticRegression(), 64, backbone="mini").fit(X, y)
    >>> model.predict(X[[0, -10]])
    array([0, 2])
    """

    _task_type = Classes
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Localization._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict_proba"])],
    }


@with_shared_docs
class LocalizedRegressor(Regressor, _Localized):
    """Any regressor, fitted on each query's nearest rows in TabPFN's embedding.

    The contexts are those of `LETabPFNRegressor`, and the backbone serves only to find them.

    Parameters
    ----------
    estimator : regressor
        A clone of it is fitted on each context's prepared columns, and on the targets as given.
    {localized parameters}
    {runtime parameters}

    Attributes
    ----------
    {localized attributes}
    {fitted attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> LocalizedRegressor(Ridge(), 128, backbone="mini").fit(X, y).predict(X[:3]).shape
    (3,)
    """

    _task_type = Quantities
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Localization._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"])],
    }
