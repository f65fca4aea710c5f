"""What all estimators share: input checks, the backbone's identity, caches and pickling."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from tabpfn_ext.backbone.budget import Budget, halving_when_out_of_memory
from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.backbone.locate import find_again, resolve_backbone
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.backbone.progress import Advance, progress_bar
from tabpfn_ext.backbone.runtime import resolve_runtime
from tabpfn_ext.tables.encoding import Table, as_table
from tabpfn_ext.tables.examples import Examples
from tabpfn_ext.tables.labels import class_weights, encode_labels
from tabpfn_ext.tables.targets import checked_targets

MAX_ROWS = 10_000_000
POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")

RunDetails = dict[str, str | int | float | bool]
Value = TypeVar("Value")


class device_cache(Generic[Value]):
    """Like `functools.cached_property`, for what lives on the device and can be made again.

    The value is left out of pickles, and dropped by a new fit and by an interrupted prediction.
    """

    def __init__(self, build: Callable[[Any], Value]) -> None:
        self._build = build

    def __get__(self, estimator: "BackboneEstimator", owner: type | None = None) -> Value:
        if estimator is None:
            return self  # looked up on the class, as by `help`
        cache = estimator._transient.cache
        if self not in cache:
            cache[self] = self._build(estimator)
        return cache[self]


@dataclass
class _Transient:
    """The part of a fitted estimator that is never pickled."""

    lock: Any = field(default_factory=threading.RLock)
    cache: dict[device_cache, Any] = field(default_factory=dict)
    budget: Budget | None = None  # a smaller one than was asked for, once memory has run out


@dataclass
class LastPrediction:
    """What only a prediction can tell, as means over its rows. None before the first one."""

    exit_layer: float | None = None
    context_rows: float | None = None


class BackboneEstimator(BaseEstimator):
    """An estimator on a TabPFN backbone.

    A method writes its own `fit`, inside `_fitting`, and `_predict` and `_details`. One of the
    mixins below makes a classifier or a regressor of it.
    """

    _max_features: ClassVar[int] = 500
    trains_heads: ClassVar[bool] = True  # if it exits early, and the backbone has none yet
    _task_name: Any  # like the next two, from the mixin
    _encode_target: Callable[[Any], np.ndarray]
    _weigh_classes: Callable[[np.ndarray], None]

    n_estimators: int
    backbone: Any
    device: Any
    precision: str
    random_state: Any
    memory_mb: float | None = None
    progress: bool | str = False

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_estimators": [POSITIVE_INTEGER],
        "precision": [StrOptions({"auto", "float32"})],
        "random_state": ["random_state"],
        "memory_mb": [Interval(Real, 0, None, closed="neither"), None],
        "progress": ["boolean", StrOptions({"auto"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    @property
    def exits_early(self) -> bool:
        """Whether it would use exit heads."""
        return bool(getattr(self, "heads", None)) and getattr(self, "early_exit", True)

    def run_details(self) -> RunDetails:
        """Return what a result row records about the last fit and prediction."""
        check_is_fitted(self)
        precision = self._network.runtime.precision
        return {"n_estimators": self._member_count(), "precision": precision, **self._details()}

    def _member_count(self) -> int:
        return self.n_estimators

    def _predict(self, table: Table, levels: np.ndarray, advance: Advance) -> np.ndarray:
        """Return each row's probabilities, or its mean followed by its quantiles at `levels`."""
        raise NotImplementedError

    def _details(self) -> RunDetails:
        raise NotImplementedError

    @device_cache
    def _network(self) -> Network:
        # After the fit, as in a loaded pickle, the weights may have moved or changed.
        file = find_again(self.backbone_) if self.__sklearn_is_fitted__() else self.backbone_
        return load_network(file, resolve_runtime(self.device, self.precision))

    @property
    def _budget(self) -> Budget:
        return self._transient.budget or Budget.of(self._network, self.memory_mb)

    def _within_memory(self, work: Callable[..., Value], *arguments: Any) -> Value:
        """Do the work. Whenever memory runs out, start it again with batches of half the size."""

        def attempt(budget: Budget) -> Value:
            if budget.halvings > self._budget.halvings:
                self._transient.cache.clear()
                self._transient.budget = budget
            return work(*arguments)

        return halving_when_out_of_memory(self._budget, attempt)

    @contextmanager
    def _fitting(
        self, X: Any, y: Any, groups: Any = None, *, drop_copies: bool = False
    ) -> Iterator[tuple[Examples, int]]:
        """Forget the last fit, check the input, and give the block the examples and the seed."""
        for name in self.__dict__.pop("_added_by_fit", ()):
            self.__dict__.pop(name, None)
        before = set(vars(self))
        try:
            self._validate_params()
            examples = Examples.of(self._training_table(X), self._encode_target(y), groups)
            examples = examples.without_copies() if drop_copies else examples
            self._weigh_classes(examples.labels)
            self.backbone_ = resolve_backbone(self.backbone, self._task_name)
            self._transient, self._last_prediction = _Transient(), LastPrediction()
            with torch.no_grad():
                yield examples, _draw_seed(self.random_state)
            self._fitted = True
        finally:
            self._added_by_fit = sorted(set(vars(self)) - before)

    def _training_table(self, X: Any) -> Table:
        table = as_table(X)
        if len(table) > MAX_ROWS or table.shape[1] > self._max_features:
            raise ValueError(
                f"The table has {len(table):,} rows and {table.shape[1]:,} features; "
                f"the limits are {MAX_ROWS:,} and {self._max_features:,}."
            )
        return validate_data(self, table, skip_check_array=True)

    def _query_table(self, X: Any) -> Table:
        """Find named columns by their names, in any order and among others."""
        table, names = as_table(X), list(getattr(self, "feature_names_in_", ()))
        if names and isinstance(table, pd.DataFrame):
            if table.columns.tolist() == names:
                return table
            if set(names) <= set(table.columns):
                table = table[names]
        return validate_data(self, table, skip_check_array=True, reset=False)

    def _answers(self, X: Any, levels: Any = ()) -> np.ndarray:
        with self._predicting(X) as (table, advance):
            return self._within_memory(self._predict, table, np.asarray(levels, float), advance)

    @contextmanager
    def _predicting(self, X: Any) -> Iterator[tuple[Table, Advance]]:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # for its message; the check itself is slow beside one row
        table = self._query_table(X)
        with (
            self._transient.lock,
            torch.no_grad(),
            progress_bar(self.progress, "Predicting", len(table)) as advance,
        ):
            try:
                yield table, advance
            except (KeyboardInterrupt, MemoryError, RuntimeError):
                self._transient.cache.clear()  # a context may have stopped inside a layer
                raise

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_fitted", False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_transient"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._transient = _Transient()
        kind = str(self.device).partition(":")[0]
        on_missing_gpu = kind in ("cuda", "mps") and not getattr(torch, kind).is_available()
        if on_missing_gpu and self.__sklearn_is_fitted__():
            warnings.warn(f"There is no {self.device} here, so the CPU is used.", stacklevel=2)
            self.device = "cpu"


class Classifier(ClassifierMixin):
    """Makes a classifier of a `BackboneEstimator`."""

    class_weight: dict | str | None = None
    _task_name = "classification"
    _answers: Callable[..., np.ndarray]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class.

        Parameters
        ----------
        X : DataFrame, array or list of shape (n_queries, n_features)
            The rows to predict, with the training table's columns.

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes)
            The columns follow `classes_`.
        """
        return self._weighted(self._answers(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row of `X`."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _encode_target(self, y: Any) -> np.ndarray:
        self.classes_, labels = encode_labels(y)
        return labels

    def _weigh_classes(self, labels: np.ndarray) -> None:
        self._class_weights = class_weights(self.class_weight, self.classes_, labels)

    def _weighted(self, probabilities: np.ndarray) -> np.ndarray:
        """Apply `class_weight` to probabilities (..., classes).

        There is no training loss to weight. But a model that minimised the weighted log loss
        would answer with each probability times its class's weight, so that is what we return.
        """
        if self._class_weights is None:
            return probabilities
        weighted = (probabilities + np.finfo(float).tiny) * self._class_weights
        return weighted / weighted.sum(-1, keepdims=True)


class Regressor(RegressorMixin):
    """Makes a regressor of a `BackboneEstimator`."""

    _task_name = "regression"
    _answers: Callable[..., np.ndarray]

    def predict(self, X: Any) -> np.ndarray:
        """Return the mean of each row's predicted distribution.

        Parameters
        ----------
        X : DataFrame, array or list of shape (n_queries, n_features)
            The rows to predict, with the training table's columns.

        Returns
        -------
        means : ndarray of shape (n_queries,)
        """
        return self._answers(X)[:, 0]

    def _encode_target(self, y: Any) -> np.ndarray:
        return checked_targets(y)

    def _weigh_classes(self, labels: np.ndarray) -> None:
        """A regressor has none."""


class QuantileRegressor(Regressor):
    """Makes a regressor that also gives quantiles."""

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Return quantiles of each row's predicted distribution.

        Parameters
        ----------
        X : DataFrame, array or list of shape (n_queries, n_features)
            The rows to predict, with the training table's columns.
        quantiles : array-like of shape (n_quantiles,), default=(0.05, 0.5, 0.95)
            Levels between 0 and 1. The default gives the median and a 90% interval.

        Returns
        -------
        values : ndarray of shape (n_queries, n_quantiles)
        """
        return self.predict_with_quantiles(X, quantiles)[1]

    def predict_with_quantiles(
        self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return what `predict` and `predict_quantiles` do, in the time of one of them."""
        levels = np.atleast_1d(np.asarray(quantiles, dtype=np.float64))
        if levels.ndim != 1 or not (len(levels) and ((levels > 0) & (levels < 1)).all()):
            raise ValueError(f"quantiles must be a list of numbers between 0 and 1: {quantiles!r}")
        answers = self._answers(X, levels)
        return answers[:, 0], answers[:, 1:]


def _draw_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    # Not numpy's global generator for None: that state is the caller's.
    return int((random_state or np.random.RandomState()).randint(2**31))
