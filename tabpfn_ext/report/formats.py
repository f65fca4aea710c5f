"""Tables as Markdown, CSV and terminal output. In each, a name stays text."""

import re
from collections.abc import Callable, Iterator, Sequence

import pandas as pd
from rich import box
from rich.table import Table as TerminalTable
from rich.text import Text

from tabpfn_ext.report.report_table import Cell, ReportColumn, ReportTable
from tabpfn_ext.results.csv_text import guard_formula

_SHORT_TITLE, _LONG_NAME = 14, 36  # characters


def _escape_markdown(text: str) -> str:
    # Brackets alone are harmless: a link needs "](" or a definition, "]:".
    return re.sub(r"[\\`*_<>|&~$#@]|(?<=\])[(:]|:(?=//)|(?<=www)\.", r"\\\g<0>", text)


def markdown(table: ReportTable, notes: Sequence[str] = ()) -> str:
    def show(cell: Cell) -> str:
        text = _escape_markdown(cell.text)
        return f"{f'**{text}**' if cell.bold else text} {cell.detail}".strip()

    rows = [
        [_escape_markdown(column.title) for column in table.columns],
        ["--:" if column.numeric else ":--" for column in table.columns],
        *([show(cell) for cell in row] for row in table.rows),
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines += ["", _escape_markdown(table.caption), ""]
    lines += [f"- {_escape_markdown(note)}" for note in notes]
    return "\n".join(lines).rstrip() + "\n"


def csv(frame: pd.DataFrame) -> str:
    def guard(value: object) -> object:
        return guard_formula(value) if isinstance(value, str) else value

    frame = frame.rename(columns={"entrant": "framework"}).map(guard).rename(columns=guard)
    return frame.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def split_columns(
    columns: Sequence[ReportColumn], width_of: Callable[[ReportColumn], float], width: float
) -> list[list[ReportColumn]]:
    """Continue the columns that do not fit in further parts, each of which names its rows."""
    row_names = [column for column in columns if column.names_rows]
    parts: list[list[ReportColumn]] = [[]]
    for column in columns:
        last = parts[-1]
        has_numbers = bool(last) and not last[-1].names_rows and not column.names_rows
        if has_numbers and sum(map(width_of, [*last, column])) > width:
            parts.append(list(row_names))
        parts[-1].append(column)
    return parts


def terminal(table: ReportTable, width: int) -> Iterator[TerminalTable]:
    """Columns that do not fit in `width` continue in another table. Only long names are folded."""

    def show(cell: Cell) -> Text:
        detail = cell.detail and f" {cell.detail}"
        return Text.assemble((cell.text, "bold" if cell.bold else ""), (detail, "dim"))

    def title(column: ReportColumn) -> list[str]:
        return column.title_lines(max(_SHORT_TITLE, *(show(c).cell_len for c in column.cells)))

    def width_of(column: ReportColumn) -> int:
        lengths = [*map(len, title(column)), *(show(cell).cell_len for cell in column.cells)]
        return 2 + min(max(lengths), _LONG_NAME)

    for part in split_columns(table.columns, width_of, width):
        shown = TerminalTable(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), show_edge=False)
        for column in part:
            look: dict = {"justify": "right", "no_wrap": True} if column.numeric else {}
            shown.add_column(Text("\n".join(title(column))), overflow="fold", **look)
        for row in zip(*(column.cells for column in part), strict=True):
            shown.add_row(*map(show, row))
        yield shown
