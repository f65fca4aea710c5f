"""CatBoost on the runner's typed tables. None of our own encoders is used, so it stays a rival."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from catboost import CatBoost, Pool

CALENDAR_FIELDS = ("year", "month", "day", "day_of_week", "hour")


@dataclass
class _Typed:
    model: CatBoost
    cores: int  # CatBoost would otherwise read tables and predict on all of the machine's

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Any:
        self.model.fit(self._pool(X, y))
        return self

    def _pool(self, table: pd.DataFrame, labels: np.ndarray | None = None) -> Pool:
        """Keep numbers, split dates into fields, and declare all else a category."""
        columns = []
        for _, column in table.items():
            if column.dtype.kind == "M":
                seconds = (column - pd.Timestamp(0)).dt.total_seconds()
                columns += [seconds, *(getattr(column.dt, name) for name in CALENDAR_FIELDS)]
            elif column.dtype.kind == "f":
                columns.append(column)
            else:  # CatBoost has no missing category, so a gap is a level of its own
                columns.append(column.astype(object).fillna("").astype(str).astype(object))
        frame = pd.concat(columns, axis=1, ignore_index=True)
        categories = list(frame.select_dtypes(exclude="number"))
        return Pool(frame, labels, cat_features=categories, thread_count=self.cores)


class TypedClassifier(_Typed):
    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict_proba(self._pool(X), thread_count=self.cores)


class TypedRegressor(_Typed):
    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict(self._pool(X), thread_count=self.cores)
