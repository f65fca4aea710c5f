"""Time against quality. Times meet only if they were measured on the same hardware."""

from typing import Any

import numpy as np
import pandas as pd

from tabpfn_ext.report.folds import FOLD, absolute_errors, common_folds, grid, latest_per_seed
from tabpfn_ext.report.metrics import error_of
from tabpfn_ext.report.statistics import dataset_means, improvability, mean_interval, pareto_front


def fold_times(attempts: pd.DataFrame) -> pd.DataFrame:
    """One row per hardware, entrant and fold that has both a score and a time."""
    timed = attempts[attempts["score"].notna() & (attempts["seconds"] > 0)]
    timed = timed.assign(
        hardware=[_hardware(row) for row in timed.to_dict("records")],
        error=error_of(timed["score"], timed["metric"]),
    )
    keys = ["hardware", "entrant", *FOLD, "metric"]
    measures = ["seconds", "predict_seconds", "auc", "error", "exit_layer"]
    return latest_per_seed(timed, keys).groupby(keys, as_index=False)[measures].mean()


def _hardware(row: dict) -> str:
    if row["device_name"]:
        machine = f"{row['device_name']} ({row['device']})" if row["device"] else row["device_name"]
    elif row["mode"].startswith("aws"):
        machine = "AWS"  # the constraint picks the instance type
    else:
        machine = f"unnamed {row['device'] or 'device'} of {row['file']}"
    workers = row["workers"] and f"{row['workers']} worker{'s' * (row['workers'] != '1')}"
    constraint = "" if row["constraint"] in ("", "default") else f"constraint {row['constraint']}"
    return ", ".join(filter(None, [machine, workers, constraint]))


def speedups(times: pd.DataFrame, baselines: list[str], backbones: pd.Series) -> pd.DataFrame:
    """Each entrant against each baseline, on the folds that both finished on one hardware."""
    pairs = times.merge(
        times[times["entrant"].isin(baselines)], on=["hardware", *FOLD], suffixes=("", "_base")
    )
    rows = []
    for (hardware, baseline, entrant), paired in pairs.groupby(
        ["hardware", "entrant_base", "entrant"]
    ):
        # Where there is a baseline with an entrant's own backbone, the others are beside the point.
        own = [other for other in baselines if backbones[other] == backbones[entrant]]
        if entrant != baseline and baseline in (own or baselines):
            names = {"hardware": hardware, "baseline": baseline, "entrant": entrant}
            rows.append(names | _compare(paired.set_index(FOLD)))
    return pd.DataFrame(rows)


def _compare(paired: pd.DataFrame) -> dict[str, Any]:
    auc_lost = paired["auc_base"] - paired["auc"]
    if auc_lost.notna().any():  # both axes of the figure then describe the same folds
        paired, auc_lost = paired[auc_lost.notna()], auc_lost.dropna()
    row: dict[str, Any] = {
        "datasets": paired.index.get_level_values("dataset").nunique(),
        "folds": len(paired),
    }
    for name, column in (("speedup", "seconds"), ("predict_speedup", "predict_seconds")):
        seconds = paired[[f"{column}_base", column]]
        logs = np.log(seconds.where(seconds > 0)).dropna()  # AMLB may round a time to 0
        estimate = np.exp(mean_interval(logs[f"{column}_base"] - logs[column]))
        row |= zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True)
    row |= zip(("auc_lost", "auc_lost_low", "auc_lost_high"), mean_interval(auc_lost), strict=True)
    return row | {"exit_layer": mean_interval(paired["exit_layer"].dropna()).value}


def quality_and_time(times: pd.DataFrame) -> pd.DataFrame:
    """Each entrant's typical time and quality on each hardware, and whether it is on the front."""
    tables = []
    for hardware, timed in times.groupby("hardware"):
        shared = common_folds(timed)
        seconds, auc = grid(shared, "seconds"), grid(shared, "auc")
        table = pd.DataFrame(
            {
                "hardware": hardware,
                "datasets": shared["dataset"].nunique(),
                "folds": len(seconds),
                "seconds": np.exp(dataset_means(np.log(seconds)).mean()),
                "auc": dataset_means(auc).mean() if auc.notna().all(axis=None) else np.nan,
                "improvability": improvability(absolute_errors(shared)),
            }
        )
        loss = (-table["auc"]).fillna(table["improvability"])
        table["on_front"] = pareto_front(np.column_stack([table["seconds"], loss]))
        if loss.notna().all():
            tables.append(table.sort_values("seconds").reset_index())
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
