"""AUC over the size of the training set, for four models."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tabpfn_ext.studies.figures import lines, panels, rows_axis
from tabpfn_ext.studies.models import score
from tabpfn_ext.studies.setting import Record, Setting
from tabpfn_ext.studies.splits import localization_splits

SIZE_FIELDS = ("repeats", "queries", "neighbors")
FIRST_SIZE = 512
TABPFN_ROWS = 4_096


def run(setting: Setting) -> list[Record]:
    results = []
    for whole, seed in localization_splits(setting):
        doublings = ((len(whole.train) - 1) // FIRST_SIZE).bit_length()
        for step in range(doublings + 1):
            split = whole.with_rows(FIRST_SIZE * 2**step, seed)
            for model in ("LE-TabPFN", "Subsampled-TabPFN", "RandomForest"):
                results += score(setting, split, seed, model)
            if len(split.train) <= TABPFN_ROWS:
                results += score(setting, split, seed, "TabPFN", n_rows=TABPFN_ROWS)
    return results


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.pivot_table("auc", ["task", "rows"], "model")


def figure(rows: pd.DataFrame) -> Figure:
    def draw(axes: Axes, task: pd.DataFrame) -> None:
        lines(axes, task, "rows", "auc", "model", errorbar="sd")
        axes.set_ylabel("ROC AUC")
        rows_axis(axes)

    return panels(rows, "task", draw, "Learning curves")
