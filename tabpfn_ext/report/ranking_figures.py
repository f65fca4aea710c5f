"""Figures of the ranking. Each names its frameworks in words, so colour is never the only key."""

from collections.abc import Iterator

import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tabpfn_ext.report.leaderboard import Leaderboard
from tabpfn_ext.report.metrics import metric_title
from tabpfn_ext.report.notes import count, elo_anchor, rank_verdict
from tabpfn_ext.report.statistics import ANCHOR_ELO, RankTest
from tabpfn_ext.report.style import (
    COLUMN_INCHES,
    GUIDE,
    PAGE_INCHES,
    Chart,
    entrant_colors,
    wrapped,
)

_LINE_INCHES = 0.12  # of a label
_MOST_IN_A_COLUMN = 14  # more frameworks take the page's width, where each name has a single line


def ranking_charts(board: Leaderboard) -> Iterator[Chart]:
    """Yield the figures that the results support."""
    if len(board.order) == 1:
        return
    caption = "Fitted to the wins on every fold. Bars are 95% bootstrap intervals over datasets."
    yield Chart("elo", "Elo", caption, _elo(board))
    caption = "How often the row beats the column on a fold, in percent. A tie counts half."
    yield Chart("win-rates", "Win rates", caption, _win_rates(board))
    if test := board.rank_test:
        caption = "Frameworks joined by a grey bar do not differ significantly in mean rank."
        yield Chart("critical-difference", "Critical difference", caption, _ranks(board, test))
    if board.score_datasets:
        caption = f"Each score minus that of {board.anchor}. Bars are paired 95% intervals."
        yield Chart("scores", "Differences in score", caption, _scores(board))


def _labels(board: Leaderboard, entrants: list[str]) -> list[str]:
    width = 24 if len(entrants) <= _MOST_IN_A_COLUMN else 60
    return [wrapped(board.marked(entrant), width) for entrant in entrants]


def _figure(board: Leaderboard, panels: int, *notes: str, extra_inches: float = 0) -> Figure:
    """Return a figure whose panels have a row for each ranked entrant, and notes below them."""
    lines = max(label.count("\n") + 1 for label in _labels(board, board.order))
    height = 0.7 + extra_inches + len(board.order) * (0.06 + _LINE_INCHES * lines)
    width = COLUMN_INCHES if len(board.order) <= _MOST_IN_A_COLUMN else PAGE_INCHES
    figure = Figure((width, panels * height + 0.15 * len(notes)))
    figure.subplots(panels)
    if board.ranked["failed"].any():
        notes += ("† Includes failed folds, which lose and are imputed.",)
    figure.supxlabel("\n".join(wrapped(note, 58) for note in notes), fontsize="small")
    return figure


def _intervals(axes: Axes, board: Leaderboard, column: str, origin: float) -> None:
    table, rows = board.standings.loc[board.order], range(len(board.order))
    colors = list(entrant_colors(board.entrants.loc[board.order]).values())
    axes.axvline(origin, **GUIDE)
    axes.hlines(rows, table[f"{column}_low"], table[f"{column}_high"], colors, linewidth=1.5)
    axes.scatter(table[column], rows, c=colors, s=22, zorder=3)
    axes.set_yticks(rows, _labels(board, board.order))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    sns.despine(ax=axes, left=True)


def _elo(board: Leaderboard) -> Figure:
    figure = _figure(board, 1, f"With {elo_anchor(board)}.")
    _intervals(figure.gca(), board, "elo", ANCHOR_ELO)
    figure.gca().set_xlabel("Elo (higher is better)")
    return figure


def _scores(board: Leaderboard) -> Figure:
    """Differences are paired: an interval of the scores themselves shows how datasets differ."""
    figure = _figure(board, len(board.score_datasets), f"Minus the score of {board.anchor}.")
    for axes, (metric, datasets) in zip(figure.axes, board.score_datasets.items(), strict=True):
        _intervals(axes, board, f"{metric}_change", 0)
        title = wrapped(f"{metric_title(metric)}, {count(datasets, 'dataset')}", 28)
        axes.set_xlabel(f"{title}\n({'lower' if board.is_loss(metric) else 'higher'} is better)")
    return figure


def _win_rates(board: Leaderboard) -> Figure:
    figure, numbers = _figure(board, 1), range(1, len(board.order) + 1)
    if len(numbers) > 8:
        figure.set_figwidth(PAGE_INCHES)
    axes = sns.heatmap(
        100 * board.win_rates.to_numpy(),
        vmin=0,
        vmax=100,
        cmap="RdBu",
        cbar=False,
        annot=len(numbers) <= 24,  # beyond that the numbers would overlap
        annot_kws={"fontsize": "small"},
        fmt=".0f",
        linewidths=0.5,
        xticklabels=numbers,
        yticklabels=list(map("{} ({})".format, _labels(board, board.order), numbers)),
        ax=figure.gca(),
    )
    axes.tick_params(axis="y", rotation=0)
    axes.set_xlabel("Row's wins (%) against\nthe row of this number")
    axes.grid(False)
    return figure


def _ranks(board: Leaderboard, test: RankTest) -> Figure:
    """Demšar's diagram, with every name on the left, which leaves the ranks room in a column."""
    ranks, colors = (
        board.standings["mean_rank"].dropna().sort_values(),
        entrant_colors(board.entrants),
    )
    top = -0.8 - 0.35 * len(test.groups)  # the rank axis, with the groups' bars below it
    figure = _figure(board, 1, rank_verdict(board), extra_inches=-0.25 * top)
    axes = figure.gca()
    for row, (entrant, rank) in enumerate(ranks.items()):
        line = ([rank, rank, 1], [top, row, row])
        axes.plot(*line, "-o", color=colors[entrant], markevery=[0], markersize=3, clip_on=False)
    for number, group in enumerate(test.groups, start=1):
        ends, height = ranks[[group[0], group[-1]]], top + 0.35 * number
        axes.plot(ends, [height, height], color="0.4", linewidth=2.5, clip_on=False)
    labels = map("{} ({:.2f})".format, _labels(board, list(ranks.index)), ranks)
    axes.set_yticks(range(len(ranks)), list(labels))
    axes.set(
        xlim=(1, len(ranks)), ylim=(len(ranks) - 0.5, top), title="Mean rank (lower is better)"
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.tick_top()
    axes.grid(False)
    sns.despine(ax=axes, top=False, left=True, bottom=True)
    return figure
