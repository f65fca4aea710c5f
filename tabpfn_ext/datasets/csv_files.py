"""Reading a CSV file as text cells.

pyarrow must be told the separator and the header. DuckDB can guess them, but given one row of the
wrong length its guess may skip the rows above without a word.
"""

import csv
import gzip
import io
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, TextIO

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tabpfn_ext.datasets import layout
from tabpfn_ext.datasets.layout import SAMPLE_ROWS, Record
from tabpfn_ext.datasets.limits import CHUNK_CELLS, MAX_LINE_BYTES, check_size

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Excel's "CSV UTF-8", "Unicode Text" and "CSV"
SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur in numbers and text
BLOCK_BYTES = 2**20

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


def read_csv(
    path: Path, known: Collection[str], say: Callable[[str], None]
) -> Iterator[pd.DataFrame]:
    """Yield the cells in chunks, indexed by line, with the separator in `attrs`."""
    encoding = _encoding(path)
    with _open_text(path, encoding) as text:
        sample = text.read(MAX_LINE_BYTES)
    if len(sample) == MAX_LINE_BYTES and len(sample.splitlines()) == 1:
        raise ValueError(f"A line is longer than the limit of {MAX_LINE_BYTES:,} bytes.")
    samples = {separator: _sample_rows(sample, separator) for separator in SEPARATORS}
    separator = max(samples, key=lambda each: _fit(samples[each], known))
    spaced = samples[separator] != _sample_rows(sample, separator, skip_spaces=False)
    if encoding == "utf_8" and not spaced:
        header_line, names = layout.find_header(samples[separator], known)
        check_size(columns=len(names))
        header, *rows = islice(io.StringIO(sample, newline=""), header_line - 1, header_line + 99)
        # R quotes all text, so that its bare NA is missing even among words.
        quotes_text = header.startswith('"') and 2 * sum('"' in row for row in rows) > len(rows)
        yield from _Reader(path, separator, (header_line, names), quotes_text).chunks(say)
        return
    # pyarrow takes a quote after a space for text, and its own decoder can hang at exit.
    with TemporaryDirectory() as folder, _open_text(path, encoding) as text:
        with (copy := Path(folder, "copy.csv")).open("w", encoding="utf-8", newline="") as file:
            if spaced:
                csv.writer(file, delimiter=separator).writerows(_strict_rows(text, separator))
            else:
                file.writelines(text)
        yield from read_csv(copy, known, say)


def _open_bytes(path: Path) -> IO[bytes] | Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _open_text(path: Path, encoding: str) -> TextIO:
    codec = encoding.replace("utf_8", "utf_8_sig")  # which drops a byte-order mark
    return io.TextIOWrapper(_open_bytes(path), codec, newline="")


def _encoding(path: Path) -> str:
    with _open_bytes(path) as file:
        blocks = iter(partial(file.read, 2**16), b"")
        sample = next((b for b in blocks if not b.isascii()), b"") + file.readline(MAX_LINE_BYTES)
    sample += b"\n" * (len(sample) % 2)  # a line of UTF-16 may end within a pair of bytes
    found = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=100)
    fitting = {name for match in found for name in match.could_be_from_charset}
    return next((name for name in ENCODINGS if name in fitting), "utf_8")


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


def _strict_rows(text: TextIO, separator: str) -> Iterator[list[str]]:
    reader, line = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {line} has a stray quote or a huge cell ({error}).") from error


class _Reader:
    """Reads the lines below the header of a UTF-8 file."""

    def __init__(self, path: Path, separator: str, header: Record, quotes_text: bool) -> None:
        self._path, self._separator, (self._header_line, self._names) = path, separator, header
        self._gaps = ["", "NA"] if quotes_text else [""]
        self._empty: list[int] | None = None
        self._skipped: list[int] = []
        self._odd_rows: list[Record] = []  # of another width; only below the table may they be

    def chunks(self, say: Callable[[str], None]) -> Iterator[pd.DataFrame]:
        """Hold the last rows back until it is clear that they are not totals or notes."""
        held: list[pa.Table] = []
        for batch in self._batches():
            if sum(map(len, held)) > max(CHUNK_CELLS // len(self._names), SAMPLE_ROWS):
                rows = pa.concat_tables(held)
                chunk, held = self._frame(rows[:-SAMPLE_ROWS]), [rows[-SAMPLE_ROWS:]]
                self._refuse([row for row in self._odd_rows if row[0] < chunk.index[-1]])
                yield self._without_empty_lines(chunk)
            held.append(pa.table(batch))
        if held:
            last = self._frame(pa.concat_tables(held))
            last, self._odd_rows = layout.without_footer(last, self._odd_rows, say)
            self._refuse(self._odd_rows)
            yield self._without_empty_lines(last)
        self._refuse(self._odd_rows)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows, with their lines as the last column."""
        keys, line = [str(at) for at in range(len(self._names))], self._header_line + 1
        try:
            for batch in pa.csv.open_csv(
                pa.input_stream(self._path, "gzip" if self._path.suffix.lower() == ".gz" else None),
                pa.csv.ReadOptions(
                    use_threads=False,
                    block_size=max(BLOCK_BYTES, 1024 * len(keys)),
                    skip_rows=self._header_line,
                    column_names=keys,
                ),
                pa.csv.ParseOptions(
                    delimiter=self._separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=self._on_odd_row,
                ),
                pa.csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()),
                    null_values=self._gaps,
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            ):
                # A cell with a line break may be a quote that was never closed.
                texts = (bytes(column.buffers()[2] or b"") for column in batch.columns)
                if any(b"\n" in text or b"\r" in text for text in texts):
                    self._empty_lines()
                lines = line + np.arange(len(batch) + len(self._skipped))
                lines = lines[~np.isin(lines, self._skipped)][: len(batch)]
                line = lines[-1] + 1 if len(lines) else line
                yield batch.append_column("line", pa.array(lines))
        except pa.ArrowInvalid as error:
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                self._refuse(self._odd_rows)
                self._empty_lines()
                raise

    def _on_odd_row(self, row: pa.csv.InvalidRow) -> str:
        self._skipped.append(row.number)
        if row.text.strip(f" \t\0`{self._separator}"):  # backticks end a pasted block of code
            cells = _sample_rows(row.text, self._separator) or [(0, [row.text])]
            self._odd_rows.append((row.number, cells[0][1]))
            if "\n" in row.text.strip():  # a stray quote has swallowed further lines
                return "error"
        return "skip" if len(self._odd_rows) <= layout.MAX_NOTES else "error"

    def _refuse(self, odd_rows: list[Record]) -> None:
        for line, cells in odd_rows:
            raise ValueError(
                f"Line {line} has {len(cells)} cells, but the header names {len(self._names)}. "
                "Remove it, quote values that hold the separator, or close a stray quote."
            )

    def _frame(self, rows: pa.Table) -> pd.DataFrame:
        frame = rows.drop_columns("line").combine_chunks().to_pandas(types_mapper=pd.ArrowDtype)
        frame.index, frame.columns = pd.Index(rows["line"].to_numpy(), name="line"), self._names
        frame.attrs["separator"] = self._separator
        return frame

    def _without_empty_lines(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """A row of gaps counts as a row, and an empty line does not."""
        blank = layout.blank_rows(chunk)
        return chunk.drop(blank.intersection(self._empty_lines())) if len(blank) else chunk

    def _empty_lines(self) -> list[int]:
        """Read the file with Python's slower reader, which sees empty lines and stray quotes."""
        if self._empty is None:
            with _open_text(self._path, "utf_8") as text:
                rows = enumerate(_strict_rows(text, self._separator), start=1)
                self._empty = [line for line, cells in rows if not cells]
        return self._empty
