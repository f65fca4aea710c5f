"""A table of the report, apart from any output format, and the user's changes to it."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

TIMES = "\N{MULTIPLICATION SIGN}"
Best = Literal["high", "low"]


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None  # what a number sorts by
    detail: str = ""  # an interval or a spread
    bold: bool = False


ABSENT = Cell("\N{EN DASH}")


@dataclass(frozen=True)
class ReportColumn:
    key: str  # as in the CSV file
    title: str
    cells: list[Cell]
    names_rows: bool = False  # such a column is never cut, and is repeated if a table is split
    routine: bool = False  # it holds no news, such as no failures, so print can do without it

    @property
    def numeric(self) -> bool:
        return any(cell.value is not None for cell in self.cells)

    def is_called(self, name: str) -> bool:
        return name.strip().lower() in (self.key.lower(), self.title.lower())

    def title_lines(self, width: int) -> list[str]:
        """Break the title so that it is not much wider than cells of so many characters."""
        title, _, remark = self.title.partition(" (")
        lines = textwrap.wrap(title, max(width, 8), break_long_words=False) or [""]
        return [*lines, f"({remark}"] if remark else lines


@dataclass
class ReportTable:
    name: str  # of its files
    title: str
    caption: str
    columns: list[ReportColumn]  # those that have nothing to show are left out
    data: str = ""  # the CSV file with its numbers

    def __post_init__(self) -> None:
        self.columns = [column for column in self.columns if set(column.cells) != {ABSENT}]

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    def called(self, names: Iterable[str]) -> list[ReportColumn]:
        return [column for name in names for column in self.columns if column.is_called(name)]


def names(key: str, title: str, texts: Iterable[str]) -> ReportColumn:
    return ReportColumn(key, title, [Cell(text) for text in texts], names_rows=True)


def numbers(
    frame: pd.DataFrame, key: str, title: str, spec: str, best: Best | None = None
) -> ReportColumn:
    """Format a column of `frame`, with the interval or spread that columns beside it hold.

    `spec` is a format specification, "ratio" or "digits". An absent column gives absent cells.
    """
    cells = [_number(row, key, spec) for row in frame.to_dict("records")]
    valued = {cell.value: cell.text for cell in cells if cell.value is not None}
    # Numbers that print alike are marked alike, and where all print alike none stands out.
    if best and len(set(valued.values())) > 1:
        winner = valued[max(valued) if best == "high" else min(valued)]
        cells = [replace(cell, bold=cell.text == winner) for cell in cells]
    return ReportColumn(key, title, cells)


def _number(row: dict, key: str, spec: str) -> Cell:
    if (value := row.get(key)) is None or pd.isna(value):
        return ABSENT
    unit = TIMES if spec == "ratio" else ""
    if spec == "ratio":
        spec = ".2f" if value >= 0.1 else "#.2g"
    elif spec == "digits":
        spec = digits_spec(value, 3)
    low, high, spread = (row.get(f"{key}_{end}") for end in ("low", "high", "std"))
    detail = ""
    if pd.notna(low) and low != high:
        detail = f"[{low:{spec}}, {high:{spec}}]"
    elif pd.notna(spread):
        detail = f"±{spread:{spec}}"
    return Cell(f"{value:{spec}}{unit}", float(value), detail)


def digits_spec(value: float, digits: int) -> str:
    """The format that shows so many significant digits of a number of any scale."""
    exponent = int(f"{value:e}".partition("e")[2])
    return f".{max(0, digits - 1 - exponent)}f" if -5 < exponent < 7 else f".{digits - 1}e"


def with_columns(tables: Sequence[ReportTable], choices: Sequence[str]) -> list[ReportTable]:
    """Apply lists such as `elo,auc`. Each cuts the tables that have all of its columns."""
    cut = {}
    for choice in choices:
        wanted = [name for name in choice.split(",") if name.strip()]
        fitting = [table for table in tables if all(table.called([name]) for name in wanted)]
        if not (wanted and fitting):
            listed = (f"{t.name}: {', '.join(column.key for column in t.columns)}" for t in tables)
            raise ValueError(f"--columns {choice!r} fits no table. There are {'; '.join(listed)}")
        for table in fitting:
            chosen = [replace(column, routine=False) for column in table.called(wanted)]
            row_names = [column for column in table.columns if column.names_rows]
            columns = row_names + [column for column in chosen if not column.names_rows]
            columns.sort(key=lambda column: column.key != "position")
            cut[table.name] = replace(table, columns=columns)
    return [cut.get(table.name, table) for table in tables]


def renamed(column: ReportColumn, new_names: Mapping[str, str]) -> ReportColumn:
    """Rename a column, by its key or title, and the datasets in it."""
    titles = [column.title, *(new for old, new in new_names.items() if column.is_called(old))]
    if column.key == "dataset":
        return names("dataset", titles[-1], (new_names.get(c.text, c.text) for c in column.cells))
    return replace(column, title=titles[-1])
