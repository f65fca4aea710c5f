"""Where the table lies among the lines of a CSV file or a sheet: below titles, above notes."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from statistics import median_high

import numpy as np
import pandas as pd
import pyarrow as pa

from tabpfn_ext.datasets.names import listing, plain_name
from tabpfn_ext.tables.cells import tidy
from tabpfn_ext.tables.numbers import read_number

SAMPLE_ROWS = 200  # so many rows are looked at, at either end
MAX_NOTES = 30
TOTAL = re.compile(r"(grand|sub)?(totals?|totale|totaal)|sum|(gesamt)?summe|gesamt")
# Such a word may be a grade or a name, so it needs a total above it, or its columns' means.
STATISTIC = re.compile(r"(?P<mean>average|avg|mean|mittelwert)|median|(min|max)(imum)?|count")

Record = tuple[int, list[str]]  # a row's line, and its cells


def as_cells(rows: Mapping[int, list], columns: Sequence[int]) -> pd.DataFrame:
    """Return rows of strings, which are given by line, as a frame."""
    flat = pa.array(rows.values(), pa.list_(pa.string())).flatten()
    cells = pa.table({str(at): flat[at :: len(columns)] for at in range(len(columns))})
    frame = cells.to_pandas(types_mapper=pd.ArrowDtype)
    frame.index, frame.columns = pd.Index([*rows], np.int64, name="line"), columns
    return frame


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
) -> tuple[pd.DataFrame, float]:
    """Cut off totals and notes, and tell their first line. `odd_rows` have another width."""
    filled = cells.drop(blank_rows(cells))
    last = filled.tail(SAMPLE_ROWS)
    texts = [[tidy(cell) for cell in row] for row in last.to_numpy(object)]
    rows = sorted([*zip(last.index, texts, strict=True), *odd_rows])
    data = texts[: max(len(texts) // 2, len(texts) - MAX_NOTES)]
    end = len(rows)
    for at in reversed(range(len(data), len(rows)) if len(data) >= 2 else ()):
        line, row = rows[at]
        first = next(filter(None, row), "")
        word = "" if any(first in other for other in data) else plain_name(first)
        statistic, set_apart = STATISTIC.fullmatch(word), rows[at - 1][0] < line - 1
        is_mean = bool(statistic and statistic["mean"])
        if (
            TOTAL.fullmatch(word)
            or _is_note(row, data, set_apart, notes_below=end < len(rows))
            or _sums_up(row, data, filled.loc[: line - 1], as_means=is_mean)
        ):
            end = at
        elif not statistic:
            break
    if end == len(rows):
        return cells, math.inf
    lines = (f"{line} ({' '.join(filter(None, row))[:40]!r})" for line, row in rows[end:])
    say(f"Left out totals or notes below the table, in line {listing(lines)}.")
    return cells.loc[: rows[end - 1][0]], rows[end][0]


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


def _sums_up(row: list[str], data: list[list[str]], above: pd.DataFrame, as_means: bool) -> bool:
    """Tell whether most of the row's numbers are the sums of their columns, or their means."""

    def value(cell: str, mark: str) -> float:
        return (read_number(tidy(cell), mark) or (math.nan,))[0]

    numbers = [at for at, cell in enumerate(row[: above.shape[1]]) if re.search(r"\d", cell)]
    summary, tolerance = ("mean", 0.02) if as_means else ("sum", 0.001)  # means are often rounded
    for mark in ".,":
        given = {at: value(row[at], mark) for at in numbers}
        largest = [at for at in numbers if given[at] > max(0, *(value(r[at], mark) for r in data))]
        possible = numbers if as_means else largest
        if len(above) < 5 or not possible or 2 * len(possible) < len(numbers):
            continue  # most rows end here, before whole columns are read
        found = above.iloc[:, possible].astype(object).map(value, mark=mark).agg(summary)
        if 2 * np.isclose(found, [given[at] for at in possible], tolerance).sum() >= len(numbers):
            return True
    return False
