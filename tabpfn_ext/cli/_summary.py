"""How a run ends: one ranking, which is the leaderboard's for the rows of this run alone."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tabpfn_ext.cli._console import plain_console, say
from tabpfn_ext.report import formats, notes
from tabpfn_ext.report.contents import standings_table
from tabpfn_ext.report.leaderboard import Leaderboard, build_leaderboard
from tabpfn_ext.report.metrics import COMMON_SCORE
from tabpfn_ext.report.report_table import ReportTable, numbers
from tabpfn_ext.results.columns import ResultRow, has_failed
from tabpfn_ext.results.scoreboard import merge_rows

WIDTH = 100


def show_summary(rows: Sequence[ResultRow]) -> None:
    if all(map(has_failed, rows)):
        return
    console = plain_console()
    console.width = min(console.width, WIDTH) if console.is_terminal else WIDTH
    with tempfile.TemporaryDirectory() as folder:
        merge_rows(file := Path(folder, "results.csv"), rows)
        try:
            board = build_leaderboard([file])
        except ValueError as error:
            say(f"There is no ranking: {error}.", console)
            return
    table = _ranking(board)
    for part in formats.terminal(table, console.width):
        console.print("", part, "")
    console.print(table.caption, *notes.coverage(board), *notes.causes(board), sep="\n")


def _ranking(board: Leaderboard) -> ReportTable:
    """Cut the standings down to what fits a terminal, and add loss and time."""
    table, sizes = standings_table(board), board.score_datasets
    # A mean log loss of the multiclass tasks alone would be taken for that of all.
    datasets = board.standings["datasets"].max()
    scores = [name for name in sizes if name in COMMON_SCORE.values() or sizes[name] == datasets]
    costs = board.times.groupby("entrant").first().reindex(board.standings.index)
    costs["seconds"] = costs["fit_seconds"] + costs["predict_seconds"]
    columns, caption = table.called(["framework", *scores]), notes.summary(board)
    if len(board.order) > 1:
        columns = table.called(["position", "framework", "elo", *scores])
    if len(board.order) > 1 and costs["reference"].nunique() == 1:
        columns.append(numbers(costs, "relative_loss", "Relative loss", ".3f", "low"))
        reference = costs["reference"].dropna().iloc[0]
        caption += f"\nRelative loss is log loss or RMSE, as a share of that of {reference}."
    columns.append(numbers(costs, "seconds", "Seconds a fold", "digits", "low"))
    columns += [column for column in table.called(["failed_folds"]) if not column.routine]
    if board.ranked["failed"].any():
        caption += "\n† Includes failed folds, which lose and are imputed."
    plain = [replace(c, cells=[replace(cell, detail="") for cell in c.cells]) for c in columns]
    return replace(table, caption=caption, columns=plain)
