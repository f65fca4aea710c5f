"""The baseline: stock `tabpfn`, unmodified, on our choice of weights, device and precision."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from tabpfn import TabPFNClassifier, TabPFNRegressor

from tabpfn_ext.backbone.estimator import (
    POSITIVE_INTEGER,
    BackboneEstimator,
    Classifier,
    QuantileRegressor,
    RunDetails,
)
from tabpfn_ext.backbone.progress import Advance
from tabpfn_ext.tables.encoding import Table, TableCleaner, take_rows
from tabpfn_ext.tables.labels import subsample
from tabpfn_ext.tables.targets import TargetScale


class _Stock(BackboneEstimator):
    """tabpfn's estimator on one device; above `max_rows`, on a seeded subsample.

    `fit_mode` is tabpfn's. The table is cleaned as for `EarlyExitTabPFNClassifier`.
    """

    _tabpfn_class: ClassVar[type]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BackboneEstimator._parameter_constraints,
        "max_rows": [POSITIVE_INTEGER],
    }

    def __init__(
        self,
        max_rows: int = 10_000,
        n_estimators: int = 4,
        *,
        fit_mode: str = "fit_preprocessors",
        backbone: Any = "auto",
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.max_rows = max_rows
        self.n_estimators = n_estimators
        self.fit_mode = fit_mode
        self.backbone = backbone
        self.device = device
        self.precision = precision
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        with self._fitting(X, y) as (examples, seed):
            self._fit(examples.table, examples.labels, seed)
        return self

    def _fit(self, table: Table, labels: np.ndarray, seed: int) -> None:
        kept = subsample(labels, self.max_rows, seed)
        context = take_rows(table, kept)
        self._clean = TableCleaner(context)
        runtime = self._network.runtime
        self.context_rows_ = len(kept)
        self.model_ = self._tabpfn_class(
            n_estimators=self.n_estimators,
            model_path=self.backbone_.path,
            device=str(runtime.device),
            ignore_pretraining_limits=True,
            inference_precision=torch.float32 if runtime.dtype == torch.float32 else "autocast",
            fit_mode=self.fit_mode,
            random_state=seed,
        ).fit(self._frame(context), labels[kept])

    def _frame(self, table: Table) -> pd.DataFrame:
        columns = (
            pd.Categorical(values) if nominal else values for values, nominal in self._clean(table)
        )
        return pd.DataFrame(dict(enumerate(columns)))

    def _details(self) -> RunDetails:
        return {"context_rows": self.context_rows_}


class StockTabPFNClassifier(Classifier, _Stock):
    _tabpfn_class = TabPFNClassifier

    def _predict(self, table: Table, levels: np.ndarray, advance: Advance) -> np.ndarray:
        return self.model_.predict_proba(self._frame(table)).astype(np.float64)


class StockTabPFNRegressor(QuantileRegressor, _Stock):
    _tabpfn_class = TabPFNRegressor

    def _fit(self, table: Table, labels: np.ndarray, seed: int) -> None:
        self._scale = TargetScale.of(labels)  # tabpfn's float32 cannot hold every target
        super()._fit(table, self._scale.apply(labels), seed)

    def _predict(self, table: Table, levels: np.ndarray, advance: Advance) -> np.ndarray:
        frame = self._frame(table)
        if len(levels):
            found = self.model_.predict(frame, output_type="main", quantiles=levels.tolist())
            scaled = np.column_stack([found["mean"], *found["quantiles"]])
        else:
            scaled = self.model_.predict(frame)[:, None]
        return self._scale.restore(scaled.astype(np.float64))
