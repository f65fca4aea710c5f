"""How fast a fitted model answers: one row, many rows, and the same rows in ten calls."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import torch

from tabpfn_ext.adapters.catboost import build as build_catboost
from tabpfn_ext.adapters.random_forest import build as build_random_forest
from tabpfn_ext.backbone.locate import NAMES
from tabpfn_ext.early_exit.store import heads_at_hand
from tabpfn_ext.forest.estimators import ForestTabPFNClassifier, ForestTabPFNRegressor
from tabpfn_ext.harness.definitions import Job
from tabpfn_ext.harness.timing import timed, warm_up
from tabpfn_ext.results.metrics import BUILTIN_METRICS
from tabpfn_ext.studies.check import checkpoints
from tabpfn_ext.studies.setting import Record, Setting
from tabpfn_ext.studies.speed.plan import Plan
from tabpfn_ext.studies.speed.synthetic import mixed_table
from tabpfn_ext.studies.splits import Split, splits

ROWS, QUERIES = 40_000, 30_000
SINGLE_ROWS, CALLS = 50, 10


def run(setting: Setting, plan: Plan) -> list[Record]:
    """A named backbone runs both types of task, and a checkpoint's path its own."""
    file, rows = setting.backbone, []
    for backbone in checkpoints(file.name if file.name in NAMES else str(file.path)):
        regression = backbone.task == "regression"
        has_heads = not regression and heads_at_hand("auto", backbone) is not None
        own = replace(setting, backbone=backbone, uses_heads=has_heads)
        if plan.suites or setting.tasks:
            tables = splits(setting, dict.fromkeys(plan.suites, 1), backbone.task)
        else:
            tables = iter([mixed_table(ROWS, QUERIES, regression)])
        for table in tables:
            split = table.with_queries(QUERIES, seed=0)
            key = split.key | {"rows": len(split.train), "queries": len(split.test)}
            rows += own.unit(key | {"repeats": plan.repeats}, compare, own, split, plan.repeats)
    return rows


def compare(setting: Setting, split: Split, repeats: int) -> list[Record]:
    """Each model is fitted once. Then they take turns, so a slow minute affects them alike."""
    regression = setting.backbone.task == "regression"
    time = partial(timed, setting.runtime.synchronize)
    singles = [split.test.iloc[[row]] for row in range(min(SINGLE_ROWS, len(split.test)))]
    parts = [split.test.iloc[rows] for rows in np.array_split(np.arange(len(split.test)), CALLS)]
    rows, predictors = [], []
    for method, build in _builders(setting).items():
        warm_up(build(), regression)
        model = build()
        fit_seconds, _ = time(model.fit, split.train, split.train_labels)
        predict = model.predict if regression else model.predict_proba
        # This first prediction is not timed, so that all later ones are warm.
        metric = BUILTIN_METRICS["rmse" if regression else "logloss"]
        loss = float(metric.score(split.test_labels, predict(split.test)))
        details = model.run_details() if hasattr(model, "run_details") else {"ran_on": ""}
        rows.append({"method": method, "fit_seconds": fit_seconds, "loss": loss, **details})
        predictors.append(predict)

    def turn(predict: Any) -> list[float]:
        return [
            1000 * float(np.median([time(predict, single)[0] for single in singles])),
            time(predict, split.test)[0],
            sum(time(predict, part)[0] for part in parts if len(part)),
        ]

    turns = [[turn(predict) for predict in predictors] for _ in range(repeats)]
    columns = "latency_ms", "predict_seconds", "ten_calls_seconds"
    for row, medians in zip(rows, np.median(turns, axis=0), strict=True):
        row.update(zip(columns, medians, strict=True), timings=repeats)
    return rows


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    times = ["fit_seconds", "latency_ms", "predict_seconds", "ten_calls_seconds"]
    return rows[["suite", "task", "method", "engine", "queries", *times, "loss"]]


def _builders(setting: Setting) -> dict[str, Any]:
    """The rivals are the built-in frameworks, whose encoding is quicker than a pipeline's."""
    job = Job("", cores=torch.get_num_threads(), type=setting.backbone.task)
    ours = ForestTabPFNRegressor if job.is_regression else ForestTabPFNClassifier
    builders = {
        "Boosted-TabPFN": partial(ours, progress=False, **setting.model_options),
        "RandomForest": partial(build_random_forest, job),
    }
    if find_spec("catboost"):
        builders["CatBoost"] = partial(build_catboost, job)
    return builders
