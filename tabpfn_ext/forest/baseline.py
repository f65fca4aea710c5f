"""The baseline `BoostedTrees`: the mean of four cross-fitted models of scikit-learn's."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from tabpfn_ext.tables.encoding import TableEncoder, as_table
from tabpfn_ext.tables.labels import class_count, encode_labels
from tabpfn_ext.tables.targets import TargetScale, checked_targets

FOLDS = 4
STOPPING_SHARE = 0.1  # of a fold's training rows, on which it sees when to stop
MOST_LEVELS = 255  # scikit-learn's limit for a category; one with more is read as a number
MOST_ROUNDS = 300


class _FoldModel(NamedTuple):
    trees: Any
    columns: np.ndarray


class CrossFittedBoosting:
    """One boosted model for each fold, on `TableEncoder`'s numbers.

    An estimate is the class probabilities (rows, classes), or the target (rows, 1).
    """

    def __init__(self, categories: dict[int, pd.Index], seed: int) -> None:
        self._nominal = [at for at, levels in categories.items() if 2 < len(levels) < MOST_LEVELS]
        self._seed = seed

    def fit(self, values: np.ndarray, labels: np.ndarray) -> None:
        self._classes = class_count(labels)
        order = np.random.default_rng(self._seed).permutation(len(labels))
        self._models = []
        for held in np.array_split(order, min(FOLDS, len(labels))):
            seen = order[~np.isin(order, held)] if len(labels) > 1 else order
            self._models.append(self._fit_model(values, labels, seen))

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of the folds' estimates."""
        return np.mean([self._estimate(model, values) for model in self._models], axis=0)

    def _fit_model(self, values: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> _FoldModel:
        stopping, training = np.split(rows, [int(STOPPING_SHARE * len(rows))])
        if self._classes:
            stopping = stopping[np.isin(labels[stopping], labels[training])]
        # scikit-learn cannot bin a column that is empty in these rows.
        columns = np.flatnonzero(~np.isnan(values)[training].all(0))
        if not (len(stopping) and len(columns)) or (labels[training] == labels[training[0]]).all():
            constant = DummyClassifier() if self._classes else DummyRegressor()
            return _FoldModel(constant.fit(values[rows], labels[rows]), columns)
        kind = HistGradientBoostingClassifier if self._classes else HistGradientBoostingRegressor
        # With more than two classes a round grows a tree for each, so it takes fewer, larger steps.
        haste = float(np.clip(self._classes / 2, 1, 3))
        trees = kind(
            learning_rate=0.1 * haste,
            max_iter=round(MOST_ROUNDS / haste),
            max_features=0.5,
            l2_regularization=1.0,  # without it, a rare class's leaves can throw a model off
            categorical_features=np.isin(columns, self._nominal),
            early_stopping=True,
            random_state=self._seed,
        )
        with config_context(transform_output="default"):
            trees.fit(
                values[np.ix_(training, columns)],
                labels[training],
                X_val=values[np.ix_(stopping, columns)],
                y_val=labels[stopping],
            )
        return _FoldModel(trees, columns)

    def _estimate(self, model: _FoldModel, values: np.ndarray) -> np.ndarray:
        trees, shown = model.trees, values[:, model.columns]
        with config_context(transform_output="default"):
            if not self._classes:
                return trees.predict(shown)[:, None]
            probabilities = np.zeros((len(values), self._classes))
            probabilities[:, trees.classes_] = trees.predict_proba(shown)
        return probabilities


class _BoostedTrees(BaseEstimator):
    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def _fit(self, X: Any, labels: np.ndarray) -> Self:
        table = as_table(X)
        validate_data(self, table, skip_check_array=True)
        check_consistent_length(table, labels)
        self.encoder_ = TableEncoder(level_vectors=False)
        values = np.asarray(self.encoder_.fit_transform(table))
        self.boosting_ = CrossFittedBoosting(self.encoder_.categories_, self.random_state)
        self.boosting_.fit(values, labels)
        return self

    def _estimate(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        table = as_table(X)
        validate_data(self, table, skip_check_array=True, reset=False)
        return self.boosting_.predict(np.asarray(self.encoder_.transform(table)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class BoostedTreesClassifier(ClassifierMixin, _BoostedTrees):
    """Histogram boosting on any table."""

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, labels = encode_labels(y)
        return self._fit(X, labels)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._estimate(X)

    def predict(self, X: Any) -> np.ndarray:
        best = self._estimate(X).argmax(1)
        return self.classes_[best]


class BoostedTreesRegressor(RegressorMixin, _BoostedTrees):
    """Histogram boosting on any table."""

    def fit(self, X: Any, y: Any) -> Self:
        targets = checked_targets(y)
        self._scale = TargetScale.of(targets)
        return self._fit(X, self._scale.apply(targets))

    def predict(self, X: Any) -> np.ndarray:
        scaled = self._estimate(X)[:, 0]
        return self._scale.restore(scaled)
