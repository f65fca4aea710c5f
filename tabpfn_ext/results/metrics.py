"""AMLB's metrics, computed as it computes them. Also loads in AMLB's interpreter."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import metrics

from tabpfn_ext.results.columns import CLASSIFICATION, GAINS, REGRESSION, Metric
from tabpfn_ext.tables.scores import macro_auc

# By the task's type. The first is the main one.
DEFAULT_METRICS = {
    "binary": ("auc", "logloss", "acc", "balacc"),
    "multiclass": ("logloss", "acc", "balacc"),
    "regression": ("rmse", "r2", "mae"),
}


def auc_ovr(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """Macro one-vs-rest AUC, over the classes that the fold has."""
    if (truth == truth[0]).all():
        raise ValueError("the test fold has only one class")
    return macro_auc(truth, probabilities)


def _require_binary(probabilities: np.ndarray) -> None:
    if probabilities.shape[1] != 2:
        raise ValueError("this metric needs two classes; `auc_ovr` takes more")


def _auc(truth: np.ndarray, probabilities: np.ndarray) -> float:
    _require_binary(probabilities)
    # As in AMLB, only the second class's column counts. Its rows get the position 0 in it.
    return auc_ovr(1 - truth, probabilities[:, 1:])


def _pr_auc(truth: np.ndarray, probabilities: np.ndarray) -> float:
    _require_binary(probabilities)
    return metrics.average_precision_score(truth, probabilities[:, 1])


def _auc_ovo(truth: np.ndarray, probabilities: np.ndarray) -> float:
    labels = np.arange(probabilities.shape[1])
    if len(labels) == 2:
        return _auc(truth, probabilities)
    return metrics.roc_auc_score(
        truth, probabilities, average="weighted", multi_class="ovo", labels=labels
    )


def _log_loss(truth: np.ndarray, probabilities: np.ndarray) -> float:
    return metrics.log_loss(truth, probabilities, labels=np.arange(probabilities.shape[1]))


def _f_score(truth: np.ndarray, probabilities: np.ndarray, beta: float) -> float:
    average = "binary" if probabilities.shape[1] == 2 else "weighted"
    predictions = probabilities.argmax(axis=1)
    return metrics.fbeta_score(truth, predictions, beta=beta, average=average, zero_division=0)


def _hits(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return probabilities.argmax(axis=1) == truth


def _recalls(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    hits = _hits(truth, probabilities)
    return np.array([hits[truth == label].mean() for label in np.unique(truth)])


def _unit(truth: np.ndarray) -> float:
    """Dividing by this power of two changes no digit, and keeps huge targets' squares finite."""
    return 2.0 ** (math.frexp(np.abs(truth).max())[1] - 1)


def _rmse(truth: np.ndarray, estimates: np.ndarray) -> float:
    unit = _unit(truth)
    return unit * metrics.mean_squared_error(truth / unit, estimates / unit) ** 0.5


def _r2(truth: np.ndarray, estimates: np.ndarray) -> float:
    if len(truth) < 2:
        raise ValueError("the test fold has only one row")
    unit = _unit(truth)
    return metrics.r2_score(truth / unit, estimates / unit)


_SCORES: dict[str, dict[str, Callable[[np.ndarray, np.ndarray], float]]] = {
    CLASSIFICATION: {
        "acc": lambda *fold: _hits(*fold).mean(),
        "auc": _auc,
        "auc_ovo": _auc_ovo,
        "auc_ovr": auc_ovr,
        "balacc": lambda *fold: _recalls(*fold).mean(),
        "f05": partial(_f_score, beta=0.5),
        "f1": partial(_f_score, beta=1),
        "f2": partial(_f_score, beta=2),
        "logloss": _log_loss,
        "max_pce": lambda *fold: 1 - _recalls(*fold).min(),
        "mean_pce": lambda *fold: 1 - _recalls(*fold).mean(),
        "pr_auc": _pr_auc,
    },
    REGRESSION: {
        "mae": metrics.mean_absolute_error,
        "mse": metrics.mean_squared_error,
        "msle": metrics.mean_squared_log_error,
        "r2": _r2,
        "rmse": _rmse,
        "rmsle": lambda *fold: metrics.mean_squared_log_error(*fold) ** 0.5,
    },
}

BUILTIN_METRICS = {
    name: Metric(name, score, higher_is_better=name in GAINS, types=(problem,))
    for problem, scores in _SCORES.items()
    for name, score in scores.items()
}
