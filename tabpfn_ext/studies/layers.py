"""AUC after each layer: through its own head, and through the final decoder."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import log_loss

from tabpfn_ext.report.style import framework_color
from tabpfn_ext.studies.figures import lines, panels
from tabpfn_ext.studies.setting import Record, Setting
from tabpfn_ext.studies.splits import Split, exit_splits

SIZE_FIELDS = ("small_folds", "large_folds", "repeats")
COLORS = {
    "own head": framework_color("EarlyExit-TabPFN"),
    "final decoder": framework_color("TabPFN"),
}


def run(setting: Setting) -> list[Record]:
    return [
        row
        for split, seed in exit_splits(setting)
        for row in setting.unit(split.key, score_layers, setting, split, seed)
    ]


def score_layers(setting: Setting, split: Split, seed: int) -> list[Record]:
    # Any numeric threshold serves, whereas "auto" would hold training rows out to choose a depth.
    model = setting.model("EarlyExit-TabPFN", seed).fit(split.train, split.train_labels)
    return [
        {
            "decoder": decoder,
            "layer": layer,
            "auc": split.auc(probabilities),
            "logloss": log_loss(split.test_labels, probabilities, labels=model.classes_),
        }
        for decoder in COLORS
        for layer, probabilities in enumerate(
            model.staged_predict_proba(split.test, own_heads=decoder == "own head"), 1
        )
    ]


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    return _by_task(rows).pivot_table(["auc", "logloss"], "layer", ["suite", "decoder"])


def figure(rows: pd.DataFrame) -> Figure:
    def draw(axes: Axes, suite: pd.DataFrame) -> None:
        lines(axes, suite, "layer", "auc", "decoder", palette=COLORS)
        axes.set(xlabel="Layer", ylabel="Mean ROC AUC", xticks=np.unique(suite["layer"]))

    return panels(_by_task(rows), "suite", draw, "AUC by layer, with 95% intervals over tables")


def _by_task(rows: pd.DataFrame) -> pd.DataFrame:
    keys = ["backbone", "suite", "task", "decoder", "layer"]
    return rows.groupby(keys, sort=False)[["auc", "logloss"]].mean().reset_index()
