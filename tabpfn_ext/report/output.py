"""Writing a leaderboard's files."""

import base64
from pathlib import Path

import jinja2

from tabpfn_ext import __version__
from tabpfn_ext.files import replacing
from tabpfn_ext.report import formats, tables
from tabpfn_ext.report.figures import CHARTS, Chart
from tabpfn_ext.report.leaderboard import Leaderboard
from tabpfn_ext.report.notes import notes, summary
from tabpfn_ext.report.style import figure_style, framework_color, save_figure


def write_report(board: Leaderboard, folder: Path) -> None:
    """Write the page, the tables and the figures, replacing those of an earlier report."""
    folder.mkdir(parents=True, exist_ok=True)
    remarks = notes(board)
    standings = tables.standings_table(board)
    speedups = tables.speedup_tables(board)
    details = [tables.datasets_table(board), tables.settings_table(board)]

    frames = {
        "leaderboard": board.standings.reset_index(),
        "datasets": tables.dataset_scores(board).drop(columns="error"),
        "win-rates": board.win_rates.rename_axis(columns=None).reset_index(),
        "speedup": board.speedups,
        "pareto": board.times,
    }
    texts = {f"{name}.csv": formats.csv(frame) for name, frame in frames.items() if len(frame)}
    for table in (standings, *speedups, *details):
        footnotes = remarks if table is standings else []
        texts[f"{table.name}.md"] = formats.markdown(table, footnotes)
        texts[f"{table.name}.tex"] = formats.latex(table, footnotes)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    texts["index.html"] = environment.get_template("index.html").render(
        summary=summary(board),
        notes=remarks,
        standings=standings,
        speedups=speedups,
        details=details,
        charts=_write_figures(board, folder),
        colors={entrant: framework_color(entrant) for entrant in board.standings.index},
        version=__version__,
    )

    # Files that these results do not support must not survive from an earlier report.
    for pattern in ("speedup.csv", "pareto.csv", "speedup-[0-9].md", "speedup-[0-9].tex"):
        for stale in folder.glob(pattern):
            stale.unlink()
    for name, text in texts.items():
        with replacing(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8")


def _write_figures(board: Leaderboard, folder: Path) -> dict[Chart, str]:
    """Return the charts that could be drawn, each with its PNG in base 64."""
    images = {}
    with figure_style():
        for chart in CHARTS:
            stem = folder / chart.name
            if (figure := chart.draw(board)) is None:
                stem.with_suffix(".png").unlink(missing_ok=True)
                stem.with_suffix(".pdf").unlink(missing_ok=True)
                continue
            save_figure(figure, stem)
            images[chart] = base64.b64encode(stem.with_suffix(".png").read_bytes()).decode()
    return images
