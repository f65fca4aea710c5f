"""What all estimators share: input checks, the backbone's identity, caches and pickling."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from tabpfn_ext.backbone.budget import Budget, halving_when_out_of_memory
from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.backbone.locate import BackboneFile, find_again, resolve_backbone
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.backbone.progress import Advance, progress_bar
from tabpfn_ext.backbone.runtime import resolve_runtime
from tabpfn_ext.tables.encoding import Table, as_table
from tabpfn_ext.tables.labels import class_weights, encode_labels
from tabpfn_ext.tables.targets import TargetScale, checked_targets

MAX_ROWS = 10_000_000
MAX_FEATURES = 500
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
    """An estimator on a TabPFN backbone. Subclasses implement `_fit` and `_details`."""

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

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the estimator, forgetting any earlier table.

        Parameters
        ----------
        X : DataFrame, array or list of shape (n_samples, n_features)
            Numbers, categories, dates or text, with or without missing values.
        y : array-like of shape (n_samples,)
            The class labels, or a regressor's targets.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._fresh_fit():
            self._validate_params()
            table = as_table(X)
            if len(table) > MAX_ROWS or table.shape[1] > MAX_FEATURES:
                raise ValueError(
                    f"The table has {len(table):,} rows and {table.shape[1]:,} features; "
                    f"the limits are {MAX_ROWS:,} and {MAX_FEATURES}."
                )
            validate_data(self, table, skip_check_array=True)
            labels = self._encode_target(y)
            check_consistent_length(table, labels)
            self.backbone_ = self._resolve_backbone()
            self._transient = _Transient()
            self._last_prediction = LastPrediction()
            with torch.no_grad():
                self._within_memory(self._fit, table, labels, _draw_seed(self.random_state))
            self._fitted = True
        return self

    def run_details(self) -> RunDetails:
        """Return what a result row records about the last fit and prediction."""
        check_is_fitted(self)
        precision = self._network.runtime.precision
        return {"n_estimators": self._member_count(), "precision": precision, **self._details()}

    def _member_count(self) -> int:
        return self.n_estimators

    def _encode_target(self, y: Any) -> np.ndarray:
        raise NotImplementedError

    def _resolve_backbone(self) -> BackboneFile:
        return resolve_backbone(self.backbone)

    def _fit(self, table: Table, labels: np.ndarray, seed: int) -> None:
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
    def _fresh_fit(self) -> Iterator[None]:
        """Delete the attributes that the last fit added, and note those that this one adds."""
        for name in self.__dict__.pop("_added_by_fit", ()):
            self.__dict__.pop(name, None)
        before = set(vars(self))
        try:
            yield
        finally:
            self._added_by_fit = sorted(set(vars(self)) - before)

    @contextmanager
    def _predicting(self, X: Any) -> Iterator[tuple[Table, Advance]]:
        check_is_fitted(self)
        table = as_table(X)
        validate_data(self, table, skip_check_array=True, reset=False)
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


class BackboneClassifier(ClassifierMixin, BackboneEstimator):
    """A classifier on a TabPFN backbone. Subclasses also implement `_predict_proba`."""

    class_weight: dict | str | None = None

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
        with self._predicting(X) as (table, advance):
            return self._weighted(self._within_memory(self._predict_proba, table, advance))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row of `X`."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _encode_target(self, y: Any) -> np.ndarray:
        self.classes_, labels = encode_labels(y)
        self._class_weights = class_weights(self.class_weight, self.classes_, labels)
        return labels

    def _predict_proba(self, table: Table, advance: Advance) -> np.ndarray:
        raise NotImplementedError

    def _weighted(self, probabilities: np.ndarray) -> np.ndarray:
        """Apply `class_weight` to probabilities (..., classes).

        There is no training loss to weight. But a model that minimised the weighted log loss
        would answer with each probability times its class's weight, so that is what we return.
        """
        if self._class_weights is None:
            return probabilities
        weighted = (probabilities + np.finfo(float).tiny) * self._class_weights
        return weighted / weighted.sum(-1, keepdims=True)


class BackboneRegressor(RegressorMixin, BackboneEstimator):
    """A regressor on a TabPFN backbone. Subclasses see targets of about unit size."""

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
        with self._predicting(X) as (table, advance):
            means = self._within_memory(self._predict_means, table, advance)
        return self._decode_target(means)

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Return quantiles of each row's predicted distribution.

        Where several contexts answer a row, its distribution is the mixture of theirs.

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
        with self._predicting(X) as (table, advance):
            scaled = self._within_memory(self._predict_summaries, table, levels, advance)
        values = self._decode_target(scaled)
        return values[:, 0], values[:, 1:]

    def _encode_target(self, y: Any) -> np.ndarray:
        targets = checked_targets(y)
        self._target_scale = TargetScale.of(targets)
        return self._target_scale.apply(targets)

    def _decode_target(self, scaled: np.ndarray) -> np.ndarray:
        return self._target_scale.restore(scaled)

    def _resolve_backbone(self) -> BackboneFile:
        return resolve_backbone(self.backbone, "regression")

    def _predict_means(self, table: Table, advance: Advance) -> np.ndarray:
        raise NotImplementedError

    def _predict_summaries(self, table: Table, levels: np.ndarray, advance: Advance) -> np.ndarray:
        """Each row's mean, followed by its quantiles."""
        raise NotImplementedError


def _draw_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    # Not numpy's global generator for None: that state is the caller's.
    return int((random_state or np.random.RandomState()).randint(2**31))
