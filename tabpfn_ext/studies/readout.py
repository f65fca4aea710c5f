"""AUC by readout layer: on clean tables, with added noise features, and with a remote context."""

from dataclasses import replace

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.report.style import framework_color
from tabpfn_ext.studies.figures import lines, panels
from tabpfn_ext.studies.models import REMOTE, score
from tabpfn_ext.studies.setting import Record, Setting
from tabpfn_ext.studies.splits import Split, localization_splits

SIZE_FIELDS = ("repeats", "queries", "neighbors", "readout_rows", "layer_step")
NOISE_PERCENT = (0, 10, 20, 50, 80)


def run(setting: Setting) -> list[Record]:
    depth = load_network(setting.backbone, setting.runtime).depth
    layers = sorted({-1, *range(0, depth, setting.size.layer_step), depth})
    results = []
    for whole, seed in localization_splits(setting):
        clean = whole.with_rows(setting.size.readout_rows, seed)
        for percent in NOISE_PERCENT:
            split = with_noise(clean, percent, seed)
            for model in ("LE-TabPFN",) if percent else ("LE-TabPFN", REMOTE):
                for layer in layers:
                    results += score(setting, split, seed, model, readout_layer=layer)
    return results


def with_noise(split: Split, percent: int, seed: int) -> Split:
    """Add standard normal features, `percent` of the table's own in number."""
    random = np.random.default_rng([seed, percent])
    names = [f"noise {i}" for i in range(-(-split.train.shape[1] * percent // 100))]
    train, test = (
        part.assign(**{name: random.standard_normal(len(part)) for name in names})
        for part in (split.train, split.test)
    )
    return replace(split, key={**split.key, "noise_percent": percent}, train=train, test=test)


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.pivot_table("auc", ["model", "noise_percent"], "readout_layer")


def figure(rows: pd.DataFrame) -> Figure:
    shades = sns.light_palette(framework_color("LE-TabPFN"), len(NOISE_PERCENT) + 2)[:1:-1]
    palette = {
        f"{percent}% noise features": shade
        for percent, shade in zip(NOISE_PERCENT, shades, strict=True)
    }
    palette[REMOTE] = framework_color(REMOTE)

    def draw(axes: Axes, model: pd.DataFrame) -> None:
        lines(axes, model, "readout_layer", "auc", "line", palette=palette, errorbar=None)
        layers = np.unique(model["readout_layer"])
        axes.set_xticks(layers, ["raw " if layer < 0 else f" {layer}" for layer in layers])
        axes.set(xlabel="Readout layer", ylabel="Mean ROC AUC")

    noise = rows["noise_percent"].map("{}% noise features".format)
    named = rows.assign(line=noise.mask(rows["model"] == REMOTE, REMOTE))
    return panels(named, "model", draw, "AUC by readout layer, mean over tables")
