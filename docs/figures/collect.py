"""Condenses the output folder of measure.sh into the small files beside this one."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
SPEED_COLUMNS = [
    *("case", "backbone", "precision", "suite", "task", "method", "engine", "fit_seconds"),
    *("predict_seconds", "latency_ms", "peak_mib", "auc", "auc_sample", "auc_stock_sample"),
    *("ten_calls_seconds", "loss"),
]


def write(table: pd.DataFrame, name: str) -> None:
    table.to_csv(HERE / f"{name}.csv", index=False, float_format="%.6g")


def scores(run: Path) -> pd.DataFrame:
    """Each framework's means over the folds of each table. The loss is log loss or RMSE."""
    rows = pd.read_csv(run / "results.csv", low_memory=False)
    if rows["fit_seconds"].isna().any():
        sys.exit(f"Some folds in {run} failed.")
    rows = rows.reindex(columns=rows.columns.union(["auc", "auc_ovr", "logloss", "rmse"]))
    rows = rows.assign(
        suite=run.name,
        auc=rows["auc"].fillna(rows["auc_ovr"]),
        loss=rows["logloss"].fillna(rows["rmse"]),
        seconds=rows["fit_seconds"] + rows["predict_seconds"],
    )
    by_task = rows.groupby(["suite", "framework", "task"])
    return by_task[["auc", "loss", "seconds"]].mean().assign(folds=by_task.size()).reset_index()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write(pd.concat(map(scores, sorted((folder / "runs").iterdir()))), "scores")
    shutil.copy(folder / "leaderboard" / "pareto.png", HERE / "loss-against-time.png")
    speed = pd.concat(map(pd.read_csv, sorted(folder.glob("speed-*.csv"))))
    write(speed.reindex(columns=SPEED_COLUMNS), "speed")
    for file in (folder / "studies").glob("*.csv"):
        study = import_module(f"tabpfn_ext.studies.{file.stem.replace('-', '_')}")
        rows = pd.read_csv(file, dtype={"threshold": str})
        summary = study.summary(rows.fillna({"readout": ""}))
        if isinstance(summary.columns, pd.MultiIndex):
            summary.columns = [" ".join(levels) for levels in summary.columns]
        write(summary.reset_index(), file.stem)
        shutil.copy(file.with_suffix(".png"), HERE / f"study-{file.stem}.png")
