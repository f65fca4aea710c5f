"""Where the table lies among the lines of a CSV file or a sheet: below titles, above notes."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from statistics import median_high

import numpy as np
import pandas as pd

from tabpfn_ext.datasets.names import listing, plain_name
from tabpfn_ext.tables.cells import tidy
from tabpfn_ext.tables.numbers import read_number

SAMPLE_ROWS = 200  # so many rows are looked at, at either end
MAX_NOTES = 30
TOTAL = re.compile(r"(grand|sub)?(totals?|totale|totaal)|sum|(gesamt)?summe|gesamt")

Record = tuple[int, list[str]]  # a row's line, and its cells


def has_known_name(cells: list[str], known: Collection[str]) -> bool:
    return len(cells) > 1 and any(plain_name(cell) in known for cell in cells)


def _has_number(cells: list[str]) -> bool:
    return any(plain_name(cell).isdecimal() for cell in cells)


def find_header(rows: list[Record], known: Collection[str]) -> Record:
    """Find the header below any titles and notes, and give it the width of the rows."""
    if not rows:
        raise ValueError("The file is empty, or its first rows have a stray quote.")
    filled = [sum(map(bool, cells)) for _, cells in rows]
    usual = median_high(filled)
    rows = [row for row, count in zip(rows, filled, strict=True) if 2 * count > usual]
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    first = next(at for at, (_, cells) in enumerate(rows) if len(cells) >= width)
    named = (
        at
        for at, (_, cells) in enumerate(rows)
        if has_known_name(cells, known) and (at <= first or not _has_number(cells))
    )
    at = next(named, first - 1 if first and _has_number(rows[first][1]) else first)
    (line, names), below = rows[at], [cells for _, cells in rows[at + 1 :] if len(cells) == width]
    if not any(names[width:]) and not any(any(cells[len(names) :]) for cells in below):
        return line, (names + [""] * width)[:width]  # either may end in a spare separator
    if len(names) == width - 1 and len({cells[0] for cells in below}) == len(below):
        return line, ["", *names]  # R's header omits the row names
    return line, names


def blank_rows(cells: pd.DataFrame) -> pd.Index:
    rows = np.arange(len(cells))
    for _, column in cells.items():
        rows = rows[column.iloc[rows].str.strip().fillna("").eq("").to_numpy(bool)]
        if not len(rows):
            break
    return cells.index[rows]


def without_footer(
    cells: pd.DataFrame, odd_rows: Sequence[Record], say: Callable[[str], None]
) -> tuple[pd.DataFrame, list[Record]]:
    """Cut off totals and notes. Of `odd_rows`, which have another width, return the others."""
    filled = cells.drop(blank_rows(cells))
    last = filled.tail(SAMPLE_ROWS)
    texts = [[tidy(cell) for cell in row] for row in last.to_numpy(object)]
    rows, footer = sorted([*zip(last.index, texts, strict=True), *odd_rows]), list[Record]()
    data = texts[: max(len(texts) // 2, len(texts) - MAX_NOTES)]
    while len(rows) > len(data) >= 2:
        line, row = rows[-1]
        set_apart = line - 1 in cells.index.difference(filled.index)
        if not (
            _is_note(row, data, set_apart, notes_below=bool(footer))
            or _is_named_total(row, rows[-2][1], data)
            or _adds_up(row, data, filled.loc[: line - 1])
        ):
            break
        footer.insert(0, rows.pop())
    if footer:
        lines = (f"{line} ({' '.join(filter(None, row))[:40]!r})" for line, row in footer)
        say(f"Left out totals or notes below the table, in line {listing(lines)}.")
        cells = cells.loc[: rows[-1][0]]
    return cells, [row for row in odd_rows if row not in footer]


def _is_note(row: list[str], data: list[list[str]], set_apart: bool, notes_below: bool) -> bool:
    """Tell a note from a row with gaps, which has a cell like those above it, or is one word."""
    width, n_filled = len(data[0]), sum(map(bool, row))
    if set_apart and 2 * n_filled < width:
        return True
    for at, cell in enumerate(row[:width]):
        if cell and any(_shape(cell) == _shape(other[at]) for other in data):
            return False
    phrase = any(re.search(r"[ :]", cell) for cell in row) and any(map(_has_number, data))
    return len(row) != width or (n_filled < width and (phrase or set_apart or notes_below))


def _shape(cell: str) -> str:
    return re.sub(r"-?\d[\d.,]*", "0", cell)


def _is_named_total(row: list[str], before: list[str], data: list[list[str]]) -> bool:
    """An "Average" may be a grade, so it counts only below a total."""
    first = next(filter(None, row), "")
    if plain_name(first) in ("average", "mean"):
        first = next(filter(None, before), "")
    return bool(TOTAL.fullmatch(plain_name(first))) and not any(first in other for other in data)


def _adds_up(row: list[str], data: list[list[str]], above: pd.DataFrame) -> bool:
    """Tell whether most of the row's numbers are the sums of their columns."""

    def size(cell: str, mark: str) -> float:
        return (read_number(tidy(cell), mark) or (0,))[0]

    numbers = [at for at, cell in enumerate(row[: above.shape[1]]) if re.search(r"\d", cell)]
    for mark in ".,":
        totals = {at: size(row[at], mark) for at in numbers}
        largest = [at for at in numbers if all(size(r[at], mark) < totals[at] for r in data)]
        if len(above) < 5 or not largest or 2 * len(largest) < len(numbers):
            continue  # most rows end here, before whole columns are read
        sums = {at: sum(size(cell, mark) for cell in above.iloc[:, at]) for at in largest}
        if 2 * sum(math.isclose(sums[at], totals[at], rel_tol=1e-3) for at in sums) >= len(numbers):
            return True
    return False
