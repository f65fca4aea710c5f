"""One look for every figure, and one colour for each framework."""

import textwrap
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from tabpfn_ext.files import replacing

# Figures are drawn at their printed size, so that their text needs no scaling.
COLUMN_INCHES = 3.15  # fits a column of a two-column article
PAGE_INCHES = 6.45
GUIDE: dict = {"color": "0.5", "linestyle": "--", "linewidth": 0.8}

# Okabe and Ito's palette without its yellow, which is too faint on white, then Paul Tol's muted.
_BUILT_IN_COLORS = {
    "randomforest": "#000000",
    "tabpfn": "#0072B2",
    "subsampled-tabpfn": "#56B4E9",
    "earlyexit-tabpfn": "#E69F00",
    "earlyexit-tabpfn-auto": "#D55E00",
    "le-tabpfn": "#009E73",
    "le-tabpfn-shared": "#CC79A7",
    "le-earlyexit-tabpfn": "#332288",
    "fulldepth-tabpfn": "#8866DD",
    "forest-tabpfn": "#117733",
    "boosted-tabpfn": "#882255",
    "boostedtrees": "#999933",
    "basemodels": "#CC6677",
    "catboost": "#8C510A",
}
# For plugins' and AMLB's frameworks.
_OTHER_COLORS = ("#44AA99", "#777777", "#6699CC", "#CC3311", "#AA4499")


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    title: str
    caption: str
    figure: Figure


def framework_color(name: str) -> str:
    """The colour of a framework, given its name or a label such as `LE-TabPFN [mini]`."""
    framework = name.partition(" [")[0].lower()
    other = _OTHER_COLORS[zlib.crc32(framework.encode()) % len(_OTHER_COLORS)]
    return _BUILT_IN_COLORS.get(framework, other)


def entrant_colors(entrants: pd.DataFrame) -> dict[str, str]:
    """Each entrant's colour, which is its framework's under any new name."""
    return {label: framework_color(name) for label, name in entrants["framework"].items()}


def wrapped(text: str, width: int) -> str:
    """Break a user's text into lines for a figure."""
    return literal(textwrap.fill(text, width, break_on_hyphens=False))


def literal(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


@contextmanager
def figure_style() -> Iterator[None]:
    """Draw and save figures inside this block. Global settings are restored afterwards."""
    settings: dict = {
        **sns.axes_style("whitegrid"),
        **sns.plotting_context("paper"),
        **dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize", "figure.titlesize"], 8),
        **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 7),
        **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 0),
        "axes.formatter.useoffset": False,
        "figure.constrained_layout.use": True,
        "font.sans-serif": ["DejaVu Sans"],  # ships with matplotlib, so figures match everywhere
        "grid.color": "0.9",
        "legend.frameon": False,
        "pdf.fonttype": 42,  # publishers reject the default, Type 3
        "text.usetex": False,
    }
    with mpl.rc_context(settings):
        yield


def save_figure(figure: Figure, stem: Path) -> None:
    """Write `stem.png` and `stem.pdf`. The same figure gives the same bytes."""
    for extension, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        with replacing(stem.with_name(f"{stem.name}.{extension}")) as scratch:
            figure.savefig(scratch, format=extension, dpi=300, metadata=metadata)
