"""A column's cells as text, and what reading numbers and dates from them has in common."""

import re
import unicodedata
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

# Full-width letters and digits, spaces of any width, the typographic apostrophe and minus, and
# the invisible marks that come along with a cell that was copied from a web page.
LOOK_ALIKES: dict[int, int | None] = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
LOOK_ALIKES |= dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000], 0x20)
LOOK_ALIKES |= {0x2019: 0x27, 0x2212: 0x2D} | dict.fromkeys([0x200B, 0x200E, 0x200F, 0xFEFF])
# These mean "missing" among numbers, dates and booleans. Among words they are words.
NOT_AVAILABLE = re.compile(r"n/?a|n\.a\.|-?nan|nat|null|<na>|#[a-z/0]+[!?]?", re.IGNORECASE)
GAP = re.compile(rf"|{NOT_AVAILABLE.pattern}|none|[-:.\u2013\u2014]+", re.IGNORECASE)
FEW_ROWS = 16  # so few are quicker to read one by one than through pandas or pyarrow


def spell(value: Any) -> str:
    """Return a value as text, with 1.0 as "1"."""
    whole = isinstance(value, float | np.floating) and value.is_integer()
    return str(int(value) if whole else value)


def tidy(value: Any) -> str:
    """Return a cell's text, trimmed, with one spelling for each character. A gap has none."""
    if not isinstance(value, str):
        return "" if pd.isna(value) else tidy(spell(value))
    if not value.isascii():
        value = unicodedata.normalize("NFC", value).translate(LOOK_ALIKES)
    value = value.strip(" \t\r\n\0")
    return "" if value == "?" else value


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's position in a list of the column's values, which ends with a gap."""
    if column.dtype == object and infer_dtype(column) != "string":  # True and 1 would count as one
        column = column.map(spell, na_action="ignore")
    if len(column) <= FEW_ROWS:
        return np.arange(len(column)), [*np.asarray(column.array), None]
    codes, values = pd.factorize(column)
    return codes, [*np.asarray(values), None]


def count_texts(column: pd.Series, limit: int | None = None) -> Counter[str]:
    """Count the rows that hold each text, or each of a random `limit` of the texts."""
    codes, values = distinct(column)
    rows = np.bincount(codes[codes >= 0])
    chosen = np.arange(len(rows))
    if limit and len(rows) > limit:
        chosen = np.sort(np.random.RandomState(0).choice(chosen, limit, replace=False))
    counts: Counter[str] = Counter()
    for at, count in zip(chosen.tolist(), rows[chosen].tolist(), strict=True):
        counts[tidy(values[at])] += count
    del counts[""]
    return counts


def as_strings(column: pd.Series) -> pa.Array:
    """Return the cells as they are written, for pyarrow's functions."""
    if column.dtype.kind not in "iu" and infer_dtype(column) != "string":
        column = column.astype(object).map(spell, na_action="ignore")
    strings = pa.array(column).cast(pa.string())
    return strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings


def locate(column: pd.Series, texts: Iterable[str]) -> str:
    """Say where the first of `texts` stands, to begin a message."""
    text = next(iter(texts))
    row = next(row for row, value in column.items() if tidy(value) == text)
    place = "line" if column.index.name == "line" else "row"
    return f"Column {column.name!r} has {text[:60]!r} in {place} {row}"


@dataclass(kw_only=True)
class ParsedType(ABC):
    """Numbers or dates that are written as text. A cell that is neither, nor a gap, is a stray.

    The training rows' strays are missing values. Later ones are refused, unless the training rows
    gave reason to expect them.
    """

    noun: ClassVar[str]
    missing: ClassVar[Any]
    strays: frozenset[str] = frozenset()
    note: str = ""

    @abstractmethod
    def read(self, text: str) -> Any:
        """Return a cell's value, or None."""

    @abstractmethod
    def read_usual(self, strings: pa.Array) -> pa.Array:
        """Do what `read` does for many cells at once. Any cell may be left null, for `read`."""

    @abstractmethod
    def settled(self, column: pd.Series, texts: list[str]) -> Self:
        """Let these cells decide what the training rows left open, such as the decimal mark."""

    @abstractmethod
    def expects(self, stray: str) -> bool:
        """Tell whether a later row's stray is a missing value, and no sign of another format."""

    def parse(self, column: pd.Series) -> tuple[np.ndarray, list[str]]:
        """Return the rows' values, and the strays, whose values are missing."""
        values, unread = np.full(len(column), self.missing), slice(None)
        if len(column) > FEW_ROWS:
            strings = as_strings(column)
            usual = self.read_usual(strings)
            values[:] = usual.to_numpy(zero_copy_only=False)
            if usual.null_count == strings.null_count:
                return values, []
            unread = pd.isna(values)
            column = column[unread]
        codes, cells = distinct(column)
        texts = [tidy(cell) for cell in cells]
        filled = [text for text in dict.fromkeys(texts) if not GAP.fullmatch(text)]
        read = dict(zip(filled, map(self.settled(column, filled).read, filled), strict=True))
        found = [self.missing if read.get(text) is None else read[text] for text in texts]
        values[unread] = np.array(found, values.dtype)[codes]
        return values, [text for text, value in read.items() if value is None]

    def convert(self, column: pd.Series) -> np.ndarray:
        values, strays = self.parse(column)
        new = [text for text in strays if text not in self.strays]
        if refused := [text for text in new if not self.expects(text)]:
            raise self.stray_error(column, refused)
        if new:
            warnings.warn(
                f"Column {column.name!r}: a cell that is not {self.noun} counts as missing.",
                stacklevel=1,
            )
        return values

    def stray_error(self, column: pd.Series, strays: list[str]) -> ValueError:
        more = ", ".join(repr(stray[:30]) for stray in strays[1:5])
        return ValueError(
            f"{locate(column, strays)}, which is not {self.noun} like the others"
            f"{more and f' (nor are {more})'}. Correct or empty the cell, or remove the row."
        )
