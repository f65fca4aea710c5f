"""The schema of results.csv, for those who write it and those who read it.

It imports nothing heavy, and also loads in AMLB's interpreter.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 1

ResultRow = dict[str, str]

# The `type` column holds binary, multiclass or regression. Models and metrics only tell these two.
CLASSIFICATION, REGRESSION = "classification", "regression"

AMLB_COLUMNS = (
    *("id", "task", "framework", "constraint", "fold", "type", "result", "metric", "mode"),
    *("version", "params", "app_version", "utc", "duration", "training_duration"),
    *("predict_duration", "models_count", "seed", "info"),
)

# AMLB's metrics. For a gain, higher is better and 1 is perfect; for a loss, 0 is perfect.
GAINS = ("acc", "auc", "auc_ovo", "auc_ovr", "balacc", "f05", "f1", "f2", "pr_auc", "r2")
LOSSES = ("logloss", "mae", "max_pce", "mean_pce", "mse", "msle", "rmse", "rmsle")
METRIC_COLUMNS = GAINS + LOSSES

# What an estimator's `run_details()` may report about one fold.
DETAIL_COLUMNS = ("context_rows", "exit_layer", "localized", "n_estimators", "precision")
EXTRA_COLUMNS = (
    *DETAIL_COLUMNS,
    *("backbone", "backbone_sha256", "benchmark", "cores", "data_fingerprint", "device"),
    *("device_name", "engine", "fit_seconds", "format_version", "heads_sha256", "heads_tasks"),
    *("package_version", "predict_seconds", "unit", "workers"),
    *("cpu_seconds", "max_runtime_seconds", "peak_memory_mb"),
)
RESERVED_COLUMNS = (*AMLB_COLUMNS, *METRIC_COLUMNS, *EXTRA_COLUMNS)

# How `info` begins, in AMLB too, when there were predictions but a metric is undefined on them.
SCORING_NOTE = "Scoring"


@dataclass(frozen=True)
class Metric:
    """A score of one fold, which becomes a result column.

    For classification, `score` takes the true class positions, shape (rows,), and probabilities,
    shape (rows, classes). For regression it takes the true and the predicted values, both of
    shape (rows,).
    """

    name: str
    score: Callable[[np.ndarray, np.ndarray], float]
    higher_is_better: bool
    types: tuple[str, ...] = (CLASSIFICATION,)


def problem_of(task_type: str) -> str:
    """Return CLASSIFICATION or REGRESSION for a value of the `type` column."""
    return REGRESSION if task_type == REGRESSION else CLASSIFICATION


def has_failed(row: Mapping[str, str]) -> bool:
    """Tell whether the model gave no predictions, from the cells of our row or of AMLB's.

    An undefined score, such as the AUC of a test fold with one class, is no failure.
    """
    cells = (row.get(name, "") for name in ("result", "fit_seconds", *METRIC_COLUMNS))
    has_numbers = any(cell.lower() not in ("", "nan") for cell in cells)
    return not has_numbers and not row.get("info", "").startswith(SCORING_NOTE)


def in_order(columns: Iterable[str]) -> list[str]:
    """Sort columns as AMLB does: its fixed ones, then its metrics, then the rest."""
    rest = set(columns) - set(AMLB_COLUMNS)
    return [*AMLB_COLUMNS, *sorted(rest, key=lambda name: (name not in METRIC_COLUMNS, name))]
