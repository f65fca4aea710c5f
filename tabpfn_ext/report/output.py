"""Writing a leaderboard's files."""

import base64
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2
import pandas as pd

from tabpfn_ext import __version__
from tabpfn_ext.files import write_text
from tabpfn_ext.report import formats
from tabpfn_ext.report.latex import latex
from tabpfn_ext.report.leaderboard import Leaderboard
from tabpfn_ext.report.notes import notes, summary
from tabpfn_ext.report.ranking_figures import ranking_charts
from tabpfn_ext.report.report_table import ReportTable
from tabpfn_ext.report.style import entrant_colors, figure_style, save_figure
from tabpfn_ext.report.time_figures import time_charts

_BELOW_THE_FIGURES = ("published", "datasets", "settings")  # the page's long tables
# Files that only some results give rise to, and that must not survive from an earlier report.
_OPTIONAL_FILE = re.compile(
    r"(speedup|pareto|sweep|published)\.csv"
    r"|leaderboard-(classification|regression)\.(csv|md|tex)"
    r"|((speedup|times|sweep)-\d+|published-(early-exit|localization))\.(md|tex)"
    r"|(elo|scores|win-rates|critical-difference|speedup|pareto|sweep-\d+(-tradeoff)?)\.(png|pdf)"
)


def write_report(
    board: Leaderboard, tables: Sequence[ReportTable], folder: Path, layout: str = "two-column"
) -> None:
    """Write the page, the tables and the figures, replacing those of an earlier report."""
    for file in folder.glob("*"):
        if _OPTIONAL_FILE.fullmatch(file.name):
            file.unlink()
    for name, frame in _frames(board):
        if len(frame):
            write_text(folder / f"{name}.csv", formats.csv(frame))
    remarks, images = notes(board), {}
    for table in tables:
        footnotes = remarks if table.name == "leaderboard" else []
        write_text(folder / f"{table.name}.md", formats.markdown(table, footnotes))
        write_text(folder / f"{table.name}.tex", latex(table, footnotes, layout))
    with figure_style():
        for chart in (*time_charts(board), *ranking_charts(board)):
            save_figure(chart.figure, folder / chart.name)
            images[chart] = base64.b64encode((folder / f"{chart.name}.png").read_bytes()).decode()
    loader = jinja2.PackageLoader(__package__, "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    page = environment.get_template("index.html").render(
        summary=summary(board),
        notes=remarks,
        tables=[table for table in tables if not table.name.startswith(_BELOW_THE_FIGURES)],
        details=[table for table in tables if table.name.startswith(_BELOW_THE_FIGURES)],
        charts=images,
        colors=entrant_colors(board.entrants),
        version=__version__,
    )
    write_text(folder / "index.html", page)


def _frames(board: Leaderboard) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and the content of each CSV file."""
    yield "leaderboard", board.standings.reset_index()
    for problem, part in board.by_problem.items():
        yield f"leaderboard-{problem}", part.standings.reset_index()
    yield "datasets", board.dataset_scores
    yield "settings", board.entrants.drop(columns=["framework", "label"]).reset_index()
    yield "win-rates", board.win_rates.rename_axis(columns=None).reset_index()
    yield "speedup", board.speedups
    yield "pareto", board.times
    if sweeps := {number: sweep.points for number, sweep in enumerate(board.sweeps, start=1)}:
        yield "sweep", pd.concat(sweeps, names=["sweep", "entrant"]).reset_index()
    if board.published is not None:
        yield "published", board.published
