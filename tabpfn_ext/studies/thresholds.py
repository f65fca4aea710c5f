"""The paper's thresholds and the automatic exit: time saved against AUC lost."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import entropy

from tabpfn_ext.harness.timing import fit_and_predict, warm_up
from tabpfn_ext.report.style import framework_color
from tabpfn_ext.studies.figures import panels
from tabpfn_ext.studies.setting import Record, Setting
from tabpfn_ext.studies.splits import Split, exit_splits

SIZE_FIELDS = ("small_folds", "large_folds", "repeats")
THRESHOLDS = (0.5, 0.4, 0.3, 0.2, 0.1)
MARKERS = {"0.1": "o", "0.2": "+", "0.3": "x", "0.4": "^", "0.5": "s", "auto": "D"}


def run(setting: Setting) -> list[Record]:
    warm_up(setting.model("EarlyExit-TabPFN"))
    return [
        row
        for split, seed in exit_splits(setting)
        for row in setting.unit(split.key, time_exits, setting, split, seed)
    ]


def time_exits(setting: Setting, split: Split, seed: int) -> list[Record]:
    def measure(threshold: float | str) -> Record:
        model = setting.model("EarlyExit-TabPFN", seed, threshold=threshold)
        tables = split.train, split.train_labels, split.test
        done = fit_and_predict(setting.runtime.synchronize, model, *tables)
        return {
            "auc": split.auc(done.answers),
            "seconds": done.seconds,
            "exit_layer": model.run_details()["exit_layer"],
            "entropy": float(entropy(done.answers, axis=1).mean()),
        }

    found = {"0": measure(0), "auto": measure("auto")}
    last = None
    for threshold in THRESHOLDS:
        # Thresholds are tried from high to low. The last run also stands for this threshold if
        # its entropy was already below it, or if it went through every layer.
        if not last or (
            last["entropy"] >= threshold and last["exit_layer"] < found["0"]["exit_layer"]
        ):
            last = measure(threshold)
        found[str(threshold)] = last
    return [{"threshold": threshold, **row} for threshold, row in found.items()]


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Means over tables; the speed-up over threshold 0 is their geometric mean."""
    tables = rows.groupby(["suite", "threshold", "task"])[["auc", "exit_layer", "seconds"]].mean()
    full = tables.xs("0", level="threshold").add_suffix("_full")
    tables = tables.reset_index().join(full, on=["suite", "task"])
    tables["auc_lost"] = tables["auc_full"] - tables["auc"]
    tables["speed_up"] = np.log(tables["seconds_full"] / tables["seconds"])
    columns = ["auc", "auc_lost", "exit_layer", "seconds", "speed_up"]
    means = tables.groupby(["suite", "threshold"])[columns].mean()
    return means.assign(speed_up=np.exp(means["speed_up"]))


def figure(rows: pd.DataFrame) -> Figure:
    def draw(axes: Axes, suite: pd.DataFrame) -> None:
        points = suite.assign(saved=100 * (1 - 1 / suite["speed_up"])).set_index("threshold")
        # Open markers of different shapes, because thresholds often land on the same point.
        for threshold, marker in MARKERS.items():
            name = "EarlyExit-TabPFN-auto" if threshold == "auto" else "EarlyExit-TabPFN"
            axes.plot(
                *points.loc[threshold, ["saved", "auc_lost"]],
                marker,
                color=framework_color(name),
                fillstyle="full" if threshold == "auto" else "none",
                markersize=7,
                label=f"threshold {threshold}",
            )
        axes.margins(0.12)
        axes.set(xlabel="Time saved (%)", ylabel="Mean ROC AUC lost")

    means = summary(rows).reset_index().assign(backbone=rows["backbone"].iloc[0])
    return panels(means, "suite", draw, "Time saved against AUC lost, by threshold")
