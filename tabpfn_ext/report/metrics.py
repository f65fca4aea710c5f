"""AMLB's metrics: which way each points, and what to call it."""

import pandas as pd

# 1 is perfect.
GAINS = ("acc", "auc", "auc_ovo", "auc_ovr", "balacc", "f05", "f1", "f2", "pr_auc", "r2")
# 0 is perfect.
LOSSES = ("logloss", "mae", "max_pce", "mean_pce", "mse", "msle", "rmse", "rmsle")
METRICS = GAINS + LOSSES

_TITLES = {"acc": "accuracy", "balacc": "balanced accuracy", "logloss": "log loss"}


def metric_title(metric: str) -> str:
    return _TITLES.get(metric, metric.upper().replace("_", " ") if metric in METRICS else metric)


def error_of(score: pd.Series, metric: pd.Series) -> pd.Series:
    """Lower is better. For `METRICS`, it is the distance from a perfect score."""
    return score.where(metric.isin(LOSSES), 1 - score)
