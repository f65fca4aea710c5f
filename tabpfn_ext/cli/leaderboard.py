"""`tabpfn-ext leaderboard`."""

from pathlib import Path
from typing import Any

import click


@click.command("leaderboard")
@click.argument("results", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--outdir",
    type=click.Path(file_okay=False, path_type=Path),
    default="leaderboard",
    show_default=True,
    help="Folder for the page, tables and figures.",
)
@click.option("--metric", help="Rank by this, such as auc or acc.  [default: each task's own]")
@click.option("--benchmark", "benchmarks", multiple=True, help="Only this suite. Repeatable.")
@click.option("--framework", "frameworks", multiple=True, help="Only this framework. Repeatable.")
@click.option("--reference", help="Framework whose Elo is 1000.  [default: RandomForest]")
@click.option("--baseline", help="Framework that speed-ups refer to.  [default: TabPFN]")
@click.option(
    "--same-splits",
    is_flag=True,
    help="State that plain AMLB rows of an OpenML task used the same folds as ours.",
)
def command(results: tuple[Path, ...], outdir: Path, **options: Any) -> None:
    """Rank frameworks and write a page, tables and figures.

    RESULTS are result files, ours or plain AMLB's, or folders that hold a results.csv.
    """
    from rich.console import Console

    from tabpfn_ext.report import formats, tables
    from tabpfn_ext.report.leaderboard import build_leaderboard
    from tabpfn_ext.report.notes import notes

    board = build_leaderboard(results, **options)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # a log or a pipe gets one line per row

    def show(table: tables.Table, remarks: list[str]) -> None:
        for part in formats.terminal(table, console.width):
            console.print(part, "")
        console.print(table.caption, *(f"- {remark}" for remark in remarks), "", sep="\n")

    show(tables.standings_table(board), notes(board))
    for table in tables.speedup_tables(board):
        show(table, [])

    # Seaborn takes seconds to import, which neither an error nor the table should wait for.
    from tabpfn_ext.report.output import write_report

    write_report(board, outdir)
    console.print(f"Wrote {outdir / 'index.html'}, with tables and figures beside it.")
