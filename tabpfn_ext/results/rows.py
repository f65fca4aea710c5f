"""A finished fold as text: its row in results.csv, and its predictions.csv."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from tabpfn_ext import __version__
from tabpfn_ext.results.columns import (
    EXTRA_COLUMNS,
    FORMAT_VERSION,
    SCORING_NOTE,
    Metric,
    ResultRow,
)
from tabpfn_ext.results.csv_text import as_cell, as_csv
from tabpfn_ext.results.outcome import Outcome

MAX_INFO_LENGTH = 200


def make_row(
    known: Mapping[str, Any], outcome: Outcome, truth: np.ndarray, metrics: Sequence[Metric]
) -> ResultRow:
    """Add the outcome and its scores to the `known` columns. The first metric is the main one."""
    scores, problems = ({}, [outcome.error]) if outcome.error else _score(outcome, truth, metrics)
    info = " ".join("; ".join(problems).split())
    row = {
        **dict.fromkeys([*EXTRA_COLUMNS, *(metric.name for metric in metrics)], ""),
        **known,
        **outcome.columns,
        **scores,
        **(_main_score(metrics[0], scores) if metrics else {"metric": "", "result": ""}),
        "mode": "local",
        "app_version": f"amlb-tabpfn {__version__}",
        "utc": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}",
        "duration": _rounded(outcome.seconds),
        "training_duration": _rounded(outcome.columns.get("fit_seconds", math.nan)),
        "predict_duration": _rounded(outcome.columns.get("predict_seconds", math.nan)),
        "models_count": "" if outcome.error else outcome.columns.get("n_estimators", 1),
        "info": info if len(info) <= MAX_INFO_LENGTH else info[: MAX_INFO_LENGTH - 1] + "…",
        "format_version": FORMAT_VERSION,
    }
    return {name: as_cell(value) for name, value in row.items()}


def predictions_csv(outcome: Outcome, truth: np.ndarray, classes: Sequence[str]) -> str:
    """Return AMLB's file: a probability for each class, if any, then `predictions` and `truth`."""
    if not classes:
        return as_csv([["predictions", "truth"], *zip(outcome.answers, truth, strict=True)])
    names = [as_cell(name) for name in classes]
    lines = (
        [*probabilities, names[probabilities.index(max(probabilities))], names[label]]
        for probabilities, label in zip(outcome.answers, truth, strict=True)
    )
    return as_csv([[*names, "predictions", "truth"], *lines])


def _score(
    outcome: Outcome, truth: np.ndarray, metrics: Sequence[Metric]
) -> tuple[dict[str, float], list[str]]:
    scores, problems = {}, []
    for metric in metrics:
        try:
            # Each metric gets copies, since a plugin's may change them.
            with np.errstate(over="ignore"):
                score = float(metric.score(truth.copy(), np.array(outcome.answers)))
            if math.isinf(score):
                raise ValueError("the score is infinite")
            scores[metric.name] = score
        except Exception as error:  # a plugin's metric must not cost the fold
            problems.append(f"{SCORING_NOTE} {metric.name}: {error}")
    return scores, problems


def _main_score(metric: Metric, scores: Mapping[str, float]) -> dict[str, Any]:
    """In AMLB's `result` column higher is always better, so a loss is negated and renamed."""
    score = scores.get(metric.name, math.nan)
    if metric.higher_is_better:
        return {"metric": metric.name, "result": score}
    return {"metric": f"neg_{metric.name}", "result": -score}


def _rounded(seconds: float) -> float:
    """AMLB keeps one decimal, or one significant digit below a second."""
    return float(f"{seconds:.1g}" if seconds < 1 else f"{seconds:.1f}")
