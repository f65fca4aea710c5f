"""Building a framework's model, fitting it on one fold, and checking its answers."""

from inspect import signature
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

from tabpfn_ext.harness.definitions import Framework, Job
from tabpfn_ext.harness.timing import Synchronize, timed
from tabpfn_ext.harness.workers.protocol import Fold
from tabpfn_ext.results.columns import DETAIL_COLUMNS


def build_model(framework: Framework, job: Job) -> Any:
    model = framework.build(job)
    name, has_probabilities = type(model).__name__, hasattr(model, "predict_proba")
    if job.is_regression and has_probabilities:
        raise TypeError(f"{name} is a classifier; build a regressor when `job.is_regression`")
    if not job.is_regression and not has_probabilities:
        raise TypeError(f"{name} has no predict_proba; wrap it in CalibratedClassifierCV")
    return model


def fit_model(
    model: Any, features: pd.DataFrame, labels: np.ndarray, groups: np.ndarray | None
) -> None:
    """Fit a model, with the rows' groups if it, or a pipeline's last step, takes them."""
    prefix, estimator = _last_step(model)
    takes_groups = groups is not None and "groups" in signature(estimator.fit).parameters
    model.fit(features, labels, **({f"{prefix}groups": groups} if takes_groups else {}))


def _last_step(model: Any) -> tuple[str, Any]:
    """Return the estimator that ends any pipelines, after the prefix that addresses it."""
    prefix = ""
    while hasattr(model, "steps"):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return prefix, model


def run_fold(
    model: Any, features: pd.DataFrame, fold: Fold, synchronize: Synchronize
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the test rows' answers, and the fold's result columns."""
    train, test = (features.take(rows).reset_index(drop=True) for rows in (fold.train, fold.test))
    groups = None if fold.train_groups is None else np.array(fold.train_groups)
    labels = np.array(fold.train_labels, float)
    if fold.n_classes:
        # A rare class may be missing from training, and some libraries refuse gaps in the labels.
        seen_classes, labels = np.unique(fold.train_labels, return_inverse=True)
    cpu_before = process_time()
    fit_seconds, _ = timed(synchronize, fit_model, model, train, labels, groups)
    predict = model.predict_proba if fold.n_classes else model.predict
    predict_seconds, predicted = timed(synchronize, predict, test)
    times = {
        "fit_seconds": fit_seconds,
        "predict_seconds": predict_seconds,
        "cpu_seconds": process_time() - cpu_before,
    }
    if fold.n_classes:
        answers = np.zeros((len(test), fold.n_classes))
        answers[:, seen_classes] = checked_probabilities(predicted, len(test), len(seen_classes))
    else:
        answers = checked_estimates(predicted, len(test))
    return answers, times | run_details(model)


def run_details(model: Any) -> dict[str, Any]:
    """Return the result columns that a fitted model, or a pipeline's last step, reports."""
    reporter = model if hasattr(model, "run_details") else _last_step(model)[1]
    details = reporter.run_details() if hasattr(reporter, "run_details") else {}
    return {name: np.asarray(details[name]).item() for name in DETAIL_COLUMNS if name in details}


def checked_probabilities(predicted: Any, n_rows: int, n_classes: int) -> np.ndarray:
    probabilities, shape = np.asarray(predicted, dtype=np.float64), (n_rows, n_classes)
    if probabilities.shape != shape:
        raise ValueError(f"predict_proba returned the shape {probabilities.shape}, not {shape}")
    totals = probabilities.sum(axis=1, keepdims=True)
    if not ((probabilities >= 0).all() and (abs(totals - 1) < 0.01).all()):
        raise ValueError("predict_proba returned rows that are not probabilities")
    return probabilities / totals  # removes the rounding of a lower precision


def checked_estimates(predicted: Any, n_rows: int) -> np.ndarray:
    estimates = np.asarray(predicted, dtype=np.float64)
    if estimates.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"predict returned the shape {estimates.shape}, not {(n_rows,)}")
    if not np.isfinite(estimates).all():
        raise ValueError("predict returned values that are not finite")
    return estimates.ravel()
