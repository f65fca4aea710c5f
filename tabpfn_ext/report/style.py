"""One look for every figure, and one colour for each framework."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
import seaborn as sns
from matplotlib.figure import Figure

from tabpfn_ext.files import replacing

# Okabe and Ito's palette, with indigo for its yellow, which is too faint on white.
_BUILT_IN_COLORS = {
    "randomforest": "#000000",
    "tabpfn": "#0072B2",
    "subsampled-tabpfn": "#56B4E9",
    "earlyexit-tabpfn": "#E69F00",
    "earlyexit-tabpfn-auto": "#D55E00",
    "le-tabpfn": "#009E73",
    "le-tabpfn-shared": "#CC79A7",
    "le-earlyexit-tabpfn": "#332288",
}
# Grey, and those of Paul Tol's muted colours that differ most from the above.
_OTHER_COLORS = ("#882255", "#999933", "#777777", "#CC6677", "#117733", "#AA4499")


def framework_color(name: str) -> str:
    """The colour of a framework, given its name or a label such as `LE-TabPFN [mini]`."""
    framework = name.partition(" [")[0].lower()
    other = _OTHER_COLORS[zlib.crc32(framework.encode()) % len(_OTHER_COLORS)]
    return _BUILT_IN_COLORS.get(framework, other)


def literal(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


@contextmanager
def figure_style() -> Iterator[None]:
    """Draw and save figures inside this block. Global settings are restored afterwards."""
    settings: dict = {
        **sns.axes_style("whitegrid"),
        **sns.plotting_context("paper", font_scale=1.1),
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
            figure.savefig(
                scratch, format=extension, dpi=200, bbox_inches="tight", metadata=metadata
            )
