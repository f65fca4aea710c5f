"""`tabpfn-ext leaderboard`."""

from pathlib import Path
from typing import Any

import click

from tabpfn_ext.cli._command import Command


@click.command("leaderboard", cls=Command)
@click.argument("results", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--outdir",
    type=click.Path(file_okay=False, path_type=Path),
    default="leaderboard",
    show_default=True,
    help="Folder for the page, tables and figures.",
)
@click.option(
    "--metric",
    help="Rank by this, such as auc, acc or a plugin's metric.  [default: each task's own]",
)
@click.option("--benchmark", "benchmarks", multiple=True, help="Only this suite. Repeatable.")
@click.option("--framework", "frameworks", multiple=True, help="Only this framework. Repeatable.")
@click.option("--reference", help="Framework whose Elo is 1000.  [default: RandomForest]")
@click.option("--baseline", help="Framework that speed-ups refer to.  [default: TabPFN]")
@click.option(
    "--same-splits",
    is_flag=True,
    help="State that plain AMLB rows of an OpenML task used the same folds as ours.",
)
@click.option("--published", is_flag=True, help="Show the two papers' figures beside yours.")
@click.option(
    "--columns",
    multiple=True,
    metavar="NAME,NAME...",
    help="Cut the tables that have these columns down to them, as in elo,auc. Repeatable.",
)
@click.option(
    "--rename",
    type=(str, str),
    multiple=True,
    metavar="OLD NEW",
    help="Rename a framework, a dataset or a column. Repeatable.",
)
@click.option(
    "--layout",
    type=click.Choice(["two-column", "one-column"]),
    default="two-column",
    show_default=True,
    help="The kind of article that the LaTeX tables must fit.",
)
def command(
    results: tuple[Path, ...],
    outdir: Path,
    columns: tuple[str, ...],
    rename: tuple[tuple[str, str], ...],
    layout: str,
    **options: Any,
) -> None:
    """Rank frameworks and write a page, tables and figures.

    RESULTS are result files, ours or plain AMLB's, or folders that hold them.
    """
    from tabpfn_ext.cli._console import plain_console
    from tabpfn_ext.report.contents import report_tables
    from tabpfn_ext.report.formats import terminal
    from tabpfn_ext.report.leaderboard import build_leaderboard
    from tabpfn_ext.report.notes import notes

    names = dict(rename)
    if len(names) < len(set(rename)):
        raise ValueError("--rename gives one name two new ones")
    board = build_leaderboard(results, rename=names, **options)
    tables = report_tables(board, columns, names)
    console = plain_console()
    if not console.is_terminal:
        console.width = 1000  # a log or a pipe gets one line per row
    for table in tables:
        if table.name.startswith(("leaderboard", "sweep", "published", "speedup")):
            for part in terminal(table, console.width):
                console.print(part, "")
            remarks = notes(board) if table.name == "leaderboard" else []
            console.print(table.caption, *(f"- {remark}" for remark in remarks), "", sep="\n")

    # Seaborn takes seconds to import, which neither an error nor the table should wait for.
    from tabpfn_ext.report.output import write_report

    write_report(board, tables, outdir, layout)
    console.print(f"Wrote {outdir / 'index.html'}, with tables and figures beside it.")
