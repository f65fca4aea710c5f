"""Reading a CSV file as text cells.

pyarrow reads a block in which every line is a row. Any other block goes to Python's slower reader,
which shows what each line holds. DuckDB could guess the separator and the header, but given one
row of the wrong length its guess may skip the rows above without a word.
"""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tabpfn_ext.datasets import layout
from tabpfn_ext.datasets.layout import SAMPLE_ROWS, Record
from tabpfn_ext.datasets.limits import MAX_LINE_BYTES, check_size

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Excel's "CSV UTF-8", "Unicode Text" and "CSV"
SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur in numbers and text
BLOCK_BYTES = 2**23

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


def read_csv(
    path: Path, known: Collection[str], say: Callable[[str], None]
) -> Iterator[pd.DataFrame]:
    """Yield the cells in chunks, indexed by line, with the separator in `attrs`."""
    with _open_text(path) as text:
        reader = _Reader(text, known)
        cells = reader.next_block()
        # The last rows are held back until it is clear that they are not totals or notes.
        while not reader.at_end:
            chunk = cells.iloc[:-SAMPLE_ROWS]
            reader.refuse_odd_rows(before=chunk.index.max())
            yield chunk
            cells = pd.concat([cells.iloc[-SAMPLE_ROWS:], reader.next_block()])
    cells, end = layout.without_footer(cells, reader.odd_rows, say)
    reader.refuse_odd_rows(before=end)
    yield cells


def _open_text(path: Path) -> TextIO:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        blocks = iter(partial(file.read, 2**16), b"")
        sample = next((b for b in blocks if not b.isascii()), b"") + file.readline(MAX_LINE_BYTES)
    sample += b"\n" * (len(sample) % 2)  # a line of UTF-16 may end within a pair of bytes
    found = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=100)
    fitting = {name for match in found for name in match.could_be_from_charset}
    encoding = next((name for name in ENCODINGS if name in fitting), "utf_8")
    return opener(path, "rt", encoding=encoding.replace("utf_8", "utf_8_sig"), newline="")


def _sample_rows(sample: str, separator: str, skip_spaces: bool = True) -> list[Record]:
    """Return the first rows that hold anything."""
    text = io.StringIO(sample, newline="")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=skip_spaces)
    with suppress(csv.Error):  # the separator may be the wrong one
        rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        return list(islice((row for row in rows if any(row[1])), SAMPLE_ROWS))
    return []


def _fit(rows: list[Record], known: Collection[str]) -> tuple[bool, int]:
    """Rank a separator: it sets a known name apart, and gives many rows one width."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    named = any(layout.has_known_name(cells, known) for _, cells in rows)
    return named, max(widths.values(), default=0)


class _Reader:
    """Finds the separator and the header, and reads the rows below it."""

    def __init__(self, text: TextIO, known: Collection[str]) -> None:
        sample = text.read(MAX_LINE_BYTES)
        if len(sample) == MAX_LINE_BYTES and len(sample.splitlines()) == 1:
            raise ValueError(f"A line is longer than the limit of {MAX_LINE_BYTES:,} bytes.")
        samples = {separator: _sample_rows(sample, separator) for separator in SEPARATORS}
        self._separator = separator = max(samples, key=lambda each: _fit(samples[each], known))
        self._line, self._names = layout.find_header(samples[separator], known)
        check_size(columns=len(self._names))
        # pyarrow would take a quote after a space for text.
        self._spaced = samples[separator] != _sample_rows(sample, separator, skip_spaces=False)
        text.seek(0)
        *_, header = islice(text, self._line)
        rows = [*islice(io.StringIO(sample, newline=""), self._line, self._line + 99)]
        # R quotes all text, so that its bare NA is missing even among words.
        self._from_r = header.startswith('"') and 2 * sum('"' in row for row in rows) > len(rows)
        self._text, self.at_end = text, False
        self.odd_rows: list[Record] = []  # of another width; only below the table may they be

    def next_block(self) -> pd.DataFrame:
        block = self._text.read(BLOCK_BYTES) + self._text.readline(MAX_LINE_BYTES)
        self.at_end = len(block) < BLOCK_BYTES
        cells = None if self._spaced else self._read_quickly(block)
        cells = self._read_carefully(block) if cells is None else cells
        cells.columns, cells.index.name = self._names, "line"
        cells.attrs["separator"] = self._separator
        return cells

    def refuse_odd_rows(self, before: float) -> None:
        for line, cells in self.odd_rows:
            if line < before:
                raise ValueError(
                    f"Line {line} has {len(cells)} cells, but the header names {len(self._names)}. "
                    "Remove it, quote values that hold the separator, or close a stray quote."
                )

    def _read_quickly(self, block: str) -> pd.DataFrame | None:
        """Return None unless each line is one whole row."""
        keys, content = [str(at) for at in range(len(self._names))], pa.py_buffer(block.encode())
        try:
            rows = pa.csv.read_csv(
                content,
                pa.csv.ReadOptions(use_threads=False, block_size=2**30, column_names=keys),
                pa.csv.ParseOptions(delimiter=self._separator),
                pa.csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()),
                    null_values=["", "NA"] if self._from_r else [""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        n_lines = np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))
        n_lines += not block.endswith("\n")
        if len(rows) != n_lines or "\n" in str(rows[-1][-1]):  # the second is an open quote
            return None
        cells = rows.to_pandas(types_mapper=pd.ArrowDtype)
        cells.index += self._line + 1
        self._line += len(rows)
        return cells

    def _read_carefully(self, block: str) -> pd.DataFrame:
        """A row of gaps counts as a row, and an empty line does not."""
        if self._from_r:
            inside = rf"[^{self._separator}\r\n]"
            block = re.sub(rf'("[^"]*")|(?<!{inside})NA(?!{inside})', r"\1", block)
        lines, rows = io.StringIO(block, newline="").readlines(), {}
        going_on = chain(lines, self._text)  # the last row may have a line break in a cell
        reader = csv.reader(going_on, delimiter=self._separator, skipinitialspace=True, strict=True)
        while reader.line_num < len(lines):
            self._line += 1
            try:
                cells = next(reader)
            except csv.Error as error:
                raise ValueError(
                    f"Line {self._line} has a stray quote or a huge cell ({error})."
                ) from error
            if len(cells) == len(self._names):
                rows[self._line] = cells
            elif "".join(cells).strip(" \t\0`"):  # backticks end a pasted block of code
                self.odd_rows.append((self._line, cells))
        if len(self.odd_rows) > layout.MAX_NOTES:
            self.refuse_odd_rows(before=self._line)
        return layout.as_cells(rows, range(len(self._names)))
