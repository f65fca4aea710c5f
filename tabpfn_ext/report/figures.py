"""The figures. Each names its frameworks in words, so that colour is never the only key."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import offset_copy

from tabpfn_ext.report.leaderboard import Leaderboard
from tabpfn_ext.report.metrics import LOSSES, metric_title
from tabpfn_ext.report.notes import count, elo_anchor, rank_verdict
from tabpfn_ext.report.statistics import ANCHOR_ELO
from tabpfn_ext.report.style import framework_color, literal

_WIDTH = 6.0  # inches: about the text width of a paper, so that labels keep their size
_ROUND_STEPS = (1, 2, 5, 10)
_MARKERS = "osD^vP*Xph<>"


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    draw: Callable[[Leaderboard], Figure | None]  # None where the results cannot support it


def _label(board: Leaderboard, entrant: str, width: int = 36) -> str:
    mark = "†" if board.standings.at[entrant, "imputed_folds"] > 0 else ""
    return _wrap(entrant + mark, width)


def _wrap(text: str, width: int) -> str:
    return literal(textwrap.fill(text, width, break_on_hyphens=False))


def _footnote(figure: Figure, board: Leaderboard, *lines: str) -> Figure:
    if board.ranked["failed"].any():
        lines += ("† Includes failed folds, which lose and are imputed.",)
    if lines:
        figure.supxlabel("\n".join(lines), fontsize="small")
    return figure


def _intervals(axes: Axes, board: Leaderboard, column: str) -> None:
    table = board.standings.loc[board.order]
    colors = [framework_color(entrant) for entrant in board.order]
    rows = np.arange(len(table))
    axes.hlines(rows, table[f"{column}_low"], table[f"{column}_high"], colors, linewidth=2)
    sns.scatterplot(x=table[column].to_numpy(), y=rows, c=colors, s=55, zorder=3, ax=axes)
    axes.set_yticks(rows, [_label(board, entrant) for entrant in board.order])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(left=False)
    sns.despine(ax=axes, left=True)


def _elo(board: Leaderboard) -> Figure | None:
    if len(board.order) < 2:
        return None
    figure = Figure((_WIDTH, 0.8 + 0.32 * len(board.order)))
    axes = figure.subplots()
    axes.axvline(ANCHOR_ELO, color="0.5", linestyle="--", linewidth=1)
    _intervals(axes, board, "elo")
    axes.set_xlabel(_wrap(f"Elo ({elo_anchor(board)}; higher is better)", 48))
    return _footnote(figure, board)


def _scores(board: Leaderboard) -> Figure:
    panels = len(board.score_datasets)
    figure = Figure((max(_WIDTH, 2.4 + 2.1 * panels), 0.9 + 0.32 * len(board.order)))
    grid = figure.subplots(1, panels, sharey=True, squeeze=False)
    for axes, (metric, datasets) in zip(grid.flat, board.score_datasets.items(), strict=True):
        _intervals(axes, board, metric)
        axes.xaxis.set_major_locator(MaxNLocator(max(2, 8 // panels), steps=_ROUND_STEPS))
        axes.set_xlabel(
            f"Mean {literal(metric_title(metric))}, {count(datasets, 'dataset')}\n"
            f"({'lower' if metric in LOSSES else 'higher'} is better)"
        )
    return _footnote(figure, board)


def _win_rates(board: Leaderboard) -> Figure | None:
    size = len(board.order)
    if size < 2:
        return None
    figure = Figure((max(_WIDTH, 2.8 + 0.36 * size), 0.9 + 0.38 * size))
    axes = figure.subplots()
    sns.heatmap(
        100 * board.win_rates.to_numpy(),
        vmin=0,
        vmax=100,
        cmap="RdBu",
        annot=True,
        fmt=".0f",
        linewidths=1,
        xticklabels=range(1, size + 1),
        yticklabels=False,
        cbar_kws={"label": "Row wins (%)", "aspect": 3 * size},
        ax=axes,
    )
    labels = [f"{_label(board, name)}  ({i})" for i, name in enumerate(board.order, start=1)]
    axes.set_yticks(np.arange(size) + 0.5, labels)
    axes.set_xlabel("Opponent, numbered as the rows")
    axes.grid(False)
    return _footnote(figure, board)


def _critical_difference(board: Leaderboard) -> Figure | None:
    test = board.rank_test
    if test is None:
        return None
    ranks = board.standings["mean_rank"].dropna().sort_values()
    size, better_half = len(ranks), (len(ranks) + 1) // 2
    first_label = 0.6 + 0.35 * len(test.groups)
    depth = first_label + better_half
    figure = Figure((_WIDTH + 0.5, 1.2 + 0.34 * depth))
    axes = figure.subplots()
    for place, (entrant, rank) in enumerate(ranks.items()):
        left = place < better_half
        edge = 1 if left else size
        y = first_label + (place if left else size - 1 - place)
        color = framework_color(entrant)
        axes.plot([rank, rank, edge], [0, y, y], "-o", color=color, markevery=[0], clip_on=False)
        axes.annotate(
            f"{_label(board, entrant, 22)} ({rank:.2f})",
            (edge, y),
            xytext=(-5 if left else 5, 0),
            textcoords="offset points",
            ha="right" if left else "left",
            va="center",
            fontsize="small",
            annotation_clip=False,
        )
    for number, group in enumerate(test.groups):
        y = 0.4 + 0.35 * number
        axes.plot(ranks[[group[0], group[-1]]], [y, y], color="0.4", linewidth=4, clip_on=False)
    if test.critical_difference is not None:
        ruler = [1, 1 + test.critical_difference]
        axes.plot(ruler, [depth, depth], "-|", color="0.15", markeredgewidth=1.2, clip_on=False)
        axes.text(sum(ruler) / 2, depth - 0.1, "CD", ha="center", va="bottom", fontsize="small")
    axes.set(xlim=(1, size), ylim=(depth + 0.3, 0), yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.xaxis.tick_top()
    axes.set_title("Mean rank (lower is better)")
    axes.grid(False)
    sns.despine(ax=axes, top=False, left=True, bottom=True)
    return _footnote(figure, board, rank_verdict(board))


def _panels(groups: list[tuple[str, pd.DataFrame]]) -> tuple[Figure, Iterator[tuple]]:
    """A titled panel for each table, with room for a legend and a logarithmic x axis."""
    heights = [3.7 + 0.1 * len(table) for _, table in groups]
    figure = Figure((_WIDTH, sum(heights)))
    grid = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, _) in zip(grid, groups, strict=True):
        axes.set_title(_wrap(title, 80), fontsize="small", loc="left")
    return figure, zip(grid, (table for _, table in groups), strict=True)


def _points(axes: Axes, board: Leaderboard, table: pd.DataFrame, x: str, y: str) -> None:
    """A point and a legend entry per entrant, on a logarithmic x axis."""
    handles = []
    for number, entrant in enumerate(board.standings.index):
        row = table[table["entrant"] == entrant]
        if len(row):
            look: dict = {
                "color": framework_color(entrant),
                "marker": _MARKERS[number % len(_MARKERS)],
            }
            size = 130 if look["marker"] == "*" else 65
            sns.scatterplot(row, x=x, y=y, s=size, zorder=3, ax=axes, **look)
            datasets = row["datasets"].iloc[0]
            fewer = f" ({count(datasets, 'dataset')})" if datasets < table["datasets"].max() else ""
            handles.append(Line2D([], [], linestyle="", label=_wrap(entrant + fewer, 36), **look))
    below = offset_copy(axes.transAxes, cast(Figure, axes.figure), y=-32, units="points")
    axes.legend(
        handles=handles,
        ncols=2,
        markerscale=1.4,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
    )
    axes.set_xscale("log")
    axes.autoscale()
    low, high = axes.get_xlim()
    if high / low < 4:
        axes.xaxis.set_major_locator(MaxNLocator(7, steps=_ROUND_STEPS))
    else:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 500 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.ticklabel_format(axis="y", useOffset=False)


def _speedup(board: Leaderboard) -> Figure | None:
    if board.speedups.empty or board.speedups["auc_lost"].isna().all():
        return None
    groups = board.speedups.dropna(subset="auc_lost").groupby(["baseline", "hardware"])
    figure, panels = _panels(
        [
            (
                f"Against {baseline} on {count(table['datasets'].max(), 'dataset')}; {hardware}",
                table,
            )
            for (baseline, hardware), table in groups
        ]
    )
    for axes, table in panels:
        axes.axvline(1, color="0.5", linestyle="--", linewidth=1)
        axes.axhline(0, color="0.5", linestyle="--", linewidth=1)
        colors = [framework_color(entrant) for entrant in table["entrant"]]
        axes.hlines(table["auc_lost"], table["speedup_low"], table["speedup_high"], colors)
        axes.vlines(table["speedup"], table["auc_lost_low"], table["auc_lost_high"], colors)
        baseline = {"entrant": table["baseline"].iloc[0], "speedup": 1.0, "auc_lost": 0.0}
        origin = pd.DataFrame([baseline]).assign(datasets=table["datasets"].max())
        _points(axes, board, pd.concat([table, origin]), "speedup", "auc_lost")
        axes.set_xlabel("Speed-up of fit + predict (times faster, log scale)")
        axes.set_ylabel("AUC lost (lower is better)")
    return figure


def _pareto(board: Leaderboard) -> Figure | None:
    if board.times.empty:
        return None
    groups = [
        (f"{count(table['datasets'].iloc[0], 'dataset')}; {hardware}", table)
        for hardware, table in board.times.groupby("hardware")
        if len(table) > 1
    ]
    if not groups:
        return None
    figure, panels = _panels(groups)
    for axes, table in panels:
        if table["auc"].notna().all():
            quality, title = table["auc"], "Mean AUC (higher is better)"
        else:
            quality, title = 100 * table["improvability"], "Improvability (%, lower is better)"
        table = table.assign(quality=quality)
        front = table[table["on_front"]]
        axes.step(front["seconds"], front["quality"], "--", where="post", color="0.5", linewidth=1)
        axes.scatter(front["seconds"], front["quality"], 220, "none", edgecolors="0.5")
        _points(axes, board, table, "seconds", "quality")
        axes.margins(0.08)
        axes.set(xlabel="Fit + predict time per fold (seconds, log scale)", ylabel=title)
    return figure


CHARTS = (
    Chart(
        "elo",
        "Elo",
        "Fitted to the wins on every fold, with each dataset weighted equally. "
        "Bars are 95% bootstrap intervals over datasets.",
        _elo,
    ),
    Chart(
        "critical-difference",
        "Critical difference",
        "Frameworks joined by a grey bar do not differ significantly in mean rank.",
        _critical_difference,
    ),
    Chart(
        "win-rates",
        "Win rates",
        "How often the row beats the column on a fold. A tie counts half.",
        _win_rates,
    ),
    Chart(
        "scores",
        "Mean scores",
        "Bars are 95% intervals. They mostly show how much datasets or folds differ, so "
        "frameworks whose bars overlap may still differ reliably in the paired comparisons.",
        _scores,
    ),
    Chart(
        "speedup",
        "Speed-up against AUC lost",
        "Paired by fold with the baseline, with 95% intervals. Lower right is better.",
        _speedup,
    ),
    Chart(
        "pareto",
        "Quality against time",
        "Circled frameworks form the Pareto front: no other is both faster and better. "
        "Time is the geometric mean over the folds that all of them finished.",
        _pareto,
    ),
)
