"""Figure parts that several studies share."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tabpfn_ext.report.style import COLUMN_INCHES, PAGE_INCHES, framework_color, literal, wrapped

PANEL_HEIGHT_INCHES = 2.0


def panels(
    rows: pd.DataFrame, by: str, draw: Callable[[Axes, pd.DataFrame], object], title: str
) -> Figure:
    """One panel for each value of a column, with one legend below them all."""
    groups = rows.groupby(by, sort=False)
    columns = min(3, len(groups))
    height = math.ceil(len(groups) / columns)
    width = COLUMN_INCHES if columns == 1 else PAGE_INCHES
    figure = Figure(figsize=(width, PANEL_HEIGHT_INCHES * height + 0.8))
    entries: dict[str, Any] = {}
    for position, (name, group) in enumerate(groups, 1):
        axes = figure.add_subplot(height, columns, position)
        draw(axes, group)
        axes.set_title(literal(str(name)))
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
        if legend := axes.get_legend():
            legend.remove()
    figure.legend(
        list(entries.values()),
        list(entries),
        loc="outside lower center",
        ncols=2 if columns == 1 else 4,
    )
    figure.suptitle(wrapped(f"{title} [{rows['backbone'].iloc[0]}]", int(15 * width)))
    return figure


def lines(axes: Axes, rows: pd.DataFrame, x: str, y: str, by: str, **options: Any) -> None:
    """A line for each value of `by`, which is a framework's name unless there is a `palette`."""
    options.setdefault("palette", {name: framework_color(name) for name in rows[by]})
    sns.lineplot(rows, x=x, y=y, hue=by, style=by, markers=True, seed=0, ax=axes, **options)


def rows_axis(axes: Axes) -> None:
    axes.set_xscale("log", base=4)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("Training rows")
