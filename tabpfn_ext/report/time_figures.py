"""Figures of time against quality: sweeps, speed-ups and the Pareto front.

Points are labelled where they stand, since a legend would take half of a column-wide figure.
"""

from collections.abc import Iterator, Sequence

import pandas as pd
import seaborn as sns
import textalloc
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from tabpfn_ext.report.leaderboard import Leaderboard
from tabpfn_ext.report.metrics import COMMON_SCORE, metric_title
from tabpfn_ext.report.notes import count
from tabpfn_ext.report.speed import quality_column
from tabpfn_ext.report.style import COLUMN_INCHES, GUIDE, Chart, entrant_colors, wrapped
from tabpfn_ext.report.sweeps import Sweep, is_number

_PAPER = {"color": "#555555", "marker": "s"}
_LAYERS = 12  # of the paper's backbone


def time_charts(board: Leaderboard) -> Iterator[Chart]:
    """Yield the figures that the results support."""
    spread = "Bars are the standard deviation over seeds, where there are several."
    for number, sweep in enumerate(board.sweeps, start=1):
        colors, metric = entrant_colors(board.entrants), metric_title(sweep.metric)
        title, caption = f"Sweep of {sweep.curve.param}", f"Dashed lines are baselines. {spread}"
        yield Chart(f"sweep-{number}", title, caption, _sweep(sweep, colors))
        if sweep.on_curve["time_saved"].notna().any():
            title = f"Time saved against {metric} lost"
            caption = f"Both are relative to {sweep.baseline}. {spread}"
            yield Chart(f"sweep-{number}-tradeoff", title, caption, _tradeoff(sweep, colors))
    scored = board.speedups[board.speedups.filter(regex="_lost$").notna().any(axis=1)]
    if tables := [table for _, table in scored.groupby(["hardware", "problem", "baseline"])]:
        caption = "Paired by fold with the baseline, with 95% intervals. Lower right is better."
        yield Chart("speedup", "Speed-up against score lost", caption, _speedup(board, tables))
    if tables := [t for _, t in board.times.groupby("hardware") if len(t) > 1 and t.on_front.any()]:
        caption = (
            "The dashed line is the Pareto front: no other framework is both faster and better. "
            "Time and any relative loss, which has a paired 95% interval, are geometric means over "
            "the datasets that all of them finished."
        )
        yield Chart("pareto", "Quality against time", caption, _pareto(board, tables))


def _stacked(heights: Sequence[float], sharex: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure((COLUMN_INCHES, sum(heights)))
    grid = figure.subplots(len(heights), squeeze=False, sharex=sharex, height_ratios=heights)
    return figure, list(grid.flat)


def _title(axes: Axes, text: str) -> None:
    axes.set_title(wrapped(text, 48), fontsize="small", loc="left")


def _label(axes: Axes, labels: pd.DataFrame) -> None:
    """Put each `text` near its `x` and `y`, clear of other labels, points and curves."""
    # Points that coincide, as neighbouring thresholds often do, share one label.
    labels = labels.groupby(["x", "y", "color"], as_index=False, sort=False)["text"].agg(", ".join)
    x, y, colors, texts = (list(labels[name]) for name in labels)
    curves = [line.get_data() for line in axes.lines if line.get_gid() == "curve"]
    along: dict = dict(zip(("x_lines", "y_lines"), zip(*curves, strict=True), strict=False))
    axes.autoscale(False)  # or the lines that lead to the labels would move the limits
    textalloc.allocate(
        *(axes, x, y, texts),
        x_scatter=x,
        y_scatter=y,
        **along,
        textsize=7,
        textcolor=[sns.dark_palette(color).as_hex()[3] for color in colors],
        linecolor=colors,
        linewidth=0.7,
        plot_kwargs={"linestyle": ":"},  # unlike an error bar
        margin=0.018,
        min_distance=0.03,
        max_distance=0.6,
        nbr_candidates=800,
        avoid_label_lines_overlap=True,
        in_layout=False,
    )


def _curve(
    axes: Axes, sweep: Sweep, points: pd.DataFrame, x: str, y: str, look: dict
) -> pd.DataFrame:
    """Draw points with their spread, join those of numbers, and return their labels."""
    spreads = {"xerr": points.get(f"{x}_std"), "yerr": points.get(f"{y}_std"), "elinewidth": 0.8}
    axes.errorbar(points[x], points[y], ls="", markersize=3.5, **{"marker": "o", **spreads, **look})
    values = pd.Series(sweep.curve.values, dtype=object)[points.index]
    joined = points[values.map(is_number)] if values.map(is_number).any() else points
    axes.plot(*joined[[x, y]].dropna().to_numpy().T, color=look["color"], gid="curve")
    texts = [wrapped(str(value), 20) for value in values]
    return pd.DataFrame({"x": points[x], "y": points[y], "color": look["color"], "text": texts})


def _sweep(sweep: Sweep, colors: dict[str, str]) -> Figure:
    points = sweep.on_curve.assign(position=range(len(sweep.on_curve)))
    titles = {"score": f"Mean {metric_title(sweep.metric)}", "seconds": "Fit + predict (s)"}
    titles = {name: title for name, title in titles.items() if points[name].notna().any()}
    figure, panels = _stacked([1.9] * len(titles), sharex=True)
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        _curve(axes, sweep, points, "position", name, {"color": colors[points.index[0]]})
        for entrant, value in sweep.points[name].drop(points.index).dropna().items():
            axes.axhline(value, label=wrapped(entrant, 48), **GUIDE).set_color(colors[entrant])
        axes.set_ylabel(wrapped(title, 24))
    if sweep.paper:
        look = _PAPER | {"label": wrapped(sweep.paper, 48)}
        _curve(panels[0], sweep, points, "position", "published_auc", look)
    if (legend := panels[0].get_legend_handles_labels())[0]:
        figure.legend(*legend, loc="outside lower left")
    _title(panels[0], sweep.title)
    ticks = [wrapped(str(sweep.curve.values[name]), 12) for name in points.index]
    crowded = sum(len(tick) + 2 for tick in ticks) > 42
    panels[-1].set_xticks(points["position"], ticks, rotation=60 if crowded else 0)
    panels[-1].set_xlabel(wrapped(sweep.curve.param, 40))
    return figure


def _tradeoff(sweep: Sweep, colors: dict[str, str]) -> Figure:
    """The early-exit paper's Figure 3: relative time saved against relative score lost."""
    points = 100 * sweep.on_curve.filter(regex="^time_saved|relative_loss")
    ours = {"color": colors[points.index[0]]}
    # Each panel's title and label of x, and its curves.
    title = f"{sweep.title}, against {sweep.baseline}"
    drawn = {(title, "Time saved (%)"): [("time_saved", "relative_loss", ours)]}
    if sweep.paper:  # it gives no baseline time, so the layers that were skipped stand in for it
        for column in ("exit_layer", "published_exit_layer"):
            points[column] = 100 * (1 - sweep.on_curve[column] / _LAYERS)
        drawn[f"Grey squares: {sweep.paper}", "Layers skipped (%)"] = [
            ("exit_layer", "relative_loss", ours),
            ("published_exit_layer", "published_relative_loss", _PAPER),
        ]
    figure, panels = _stacked([2.3] * len(drawn))
    for axes, ((title, saved), curves) in zip(panels, drawn.items(), strict=True):
        axes.axhline(0, **GUIDE)
        axes.margins(0.12, 0.15)
        axes.set(xlabel=saved, ylabel=wrapped(f"{metric_title(sweep.metric)} lost (%)", 30))
        _title(axes, title)
        _label(axes, pd.concat([_curve(axes, sweep, points, *curve) for curve in curves]))
    return figure


def _entrant_points(axes: Axes, board: Leaderboard, table: pd.DataFrame, x: str, y: str) -> None:
    """Draw a point per entrant. A sweep's are joined, and only its first carries the full name."""
    table = table.set_index("entrant")
    colors, texts = table.index.map(entrant_colors(board.entrants)), table.index.to_series()
    conditions = [count(table["datasets"].max(), "dataset"), table["hardware"].iloc[0]]
    if len(backbones := set(board.entrants.loc[table.index, "backbone"]) - {""}) == 1:
        shared = backbones.pop()  # which the title names, so that the labels need not
        conditions.insert(1, f"backbone {shared}")
        texts = texts.str.replace(f" [{shared}]", "").str.replace(f"[{shared}, ", "[")
    _title(axes, "; ".join(conditions))
    unjoined = set(table.index)
    for sweep in board.sweeps:
        if len(on_curve := [name for name in sweep.curve.values if name in unjoined]) > 1:
            unjoined -= set(on_curve)
            look = {"color": colors[table.index.get_loc(on_curve[0])]}
            values = _curve(axes, sweep, table.loc[on_curve, [x, y]], x, y, look)["text"]
            texts.update(values.iloc[1:])
    for entrant, size in table["datasets"][table["datasets"] < table["datasets"].max()].items():
        texts[entrant] += f" ({count(size, 'dataset')})"
    bars: dict = {"colors": list(colors), "linewidth": 0.8, "alpha": 0.4}
    for draw, across, along in ((axes.hlines, y, x), (axes.vlines, x, y)):
        if f"{along}_low" in table:
            draw(table[across], table[f"{along}_low"], table[f"{along}_high"], **bars)
    axes.scatter(table[x], table[y], 18, list(colors), zorder=3)
    axes.margins(0.16)
    _log_x(axes)
    texts = texts.map(lambda text: wrapped(text, 22))
    _label(axes, pd.DataFrame({"x": table[x], "y": table[y], "color": colors, "text": texts}))


def _log_x(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.autoscale()
    low, high = axes.get_xlim()
    logarithmic = LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,), numticks=7)
    axes.xaxis.set_major_locator(MaxNLocator(5) if high / low < 6 else logarithmic)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _panels(tables: Sequence[pd.DataFrame]) -> tuple[Figure, list[Axes]]:
    return _stacked([min(2.3 + 0.08 * len(table), 4.5) for table in tables])


def _speedup(board: Leaderboard, tables: Sequence[pd.DataFrame]) -> Figure:
    figure, panels = _panels(tables)
    for axes, table in zip(panels, tables, strict=True):
        baseline, score = table["baseline"].iloc[0], COMMON_SCORE[table["problem"].iloc[0]]
        axes.axvline(1, **GUIDE)
        axes.axhline(0, **GUIDE)
        origin = {"entrant": baseline, "speedup": 1.0, f"{score}_lost": 0.0}
        origin = table.nlargest(1, "datasets")[["datasets"]].assign(**origin)
        _entrant_points(axes, board, pd.concat([table, origin]), "speedup", f"{score}_lost")
        axes.set_xlabel(wrapped(f"Speed-up over {baseline} (log scale)", 44))
        axes.set_ylabel(f"{metric_title(score)} lost (lower is better)")
    return figure


def _pareto(board: Leaderboard, tables: Sequence[pd.DataFrame]) -> Figure:
    figure, panels = _panels(tables)
    for axes, table in zip(panels, tables, strict=True):
        quality, front = quality_column(table), table[table["on_front"]]
        title = f"Mean {metric_title(quality)} (higher is better)"
        if quality == "relative_loss":
            axes.axhline(1, color="0.6", linewidth=0.6)
            title = f"Log loss or RMSE, relative to {table['reference'].iloc[0]} (lower is better)"
        axes.step(front["seconds"], front[quality], where="post", **GUIDE)
        _entrant_points(axes, board, table, "seconds", quality)
        axes.set(xlabel="Fit + predict per fold (seconds, log scale)", ylabel=wrapped(title, 32))
    return figure
