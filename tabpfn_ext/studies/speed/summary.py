"""The benchmark's rows as speed-ups: geometric means over tables, of fit plus predict."""

import pandas as pd
from scipy.stats import gmean

from tabpfn_ext.studies.speed import methods

# Ours, what it is held against (the fastest of them on each table), and the AUC that both have.
COMPARISONS = (
    (methods.FULL, [methods.STOCK, methods.CACHED], "auc"),
    (methods.AUTO, [methods.STOCK, methods.CACHED], "auc"),
    (methods.AUTO, [methods.FULL], "auc"),
    (methods.PER_QUERY, [methods.STOCK_LOOP], "auc_stock_sample"),
    (methods.SHARED, [methods.PER_QUERY], "auc_sample"),
    (methods.WITH_EXIT, [methods.SHARED], "auc"),
    (methods.FOREST, [methods.SHARED], "auc"),
    (methods.BOOSTED, [methods.SHARED], "auc"),
)
PREDICT_COLUMNS = [
    *("suite", "task", "method", "engine", "queries", "fit_seconds"),
    *("latency_ms", "predict_seconds", "ten_calls_seconds", "loss"),
]


def summaries(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """What is printed: the speed-ups, and the case `predict` as it is."""
    predicting = rows["case"] == "predict"
    tables = speed_ups(rows[~predicting]), rows[predicting].filter(PREDICT_COLUMNS)
    return [table for table in tables if len(table)]


def speed_ups(rows: pd.DataFrame) -> pd.DataFrame:
    """Each of our methods is held against stock, or against another of ours on the same engine."""
    lines = []
    rows = rows.assign(seconds=rows["fit_seconds"] + rows["predict_seconds"])
    for (backbone, suite), part in rows.groupby(["backbone", "suite"], sort=False):
        for method, baselines, auc in COMPARISONS:
            for engine, ours in part[part["method"] == method].groupby("engine", sort=False):
                others = part[part["engine"].isin([engine, methods.STOCK_ENGINE])]
                others = others[others["method"].isin(baselines)].sort_values("seconds")
                fastest = others.drop_duplicates("task")
                pairs = ours.merge(fastest, on="task", suffixes=("", "_other"))
                if len(pairs):
                    line = {"backbone": backbone, "suite": suite, "engine": engine}
                    line |= {"ours": method, "against": baselines[0], "tables": len(pairs)}
                    line["speed_up"] = gmean(pairs["seconds_other"] / pairs["seconds"])
                    line["auc_lost"] = (pairs[f"{auc}_other"] - pairs[auc]).mean()
                    lines.append(line)
    return pd.DataFrame(lines)
