"""Numbers as people write them: with either decimal mark, with a unit, or as a time."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from tabpfn_ext.tables.cells import ParsedType, locate

NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
DURATION_KINDS = {"timedelta64", "timedelta"}
THOUSANDS = {".": ", '", ",": ". '"}  # by decimal mark
DIGITS = {  # India groups digits as in 12,34,567
    ".": r"(?:\d+|[1-9]\d?\d?(?:,\d\d)*(?:[, ']\d\d\d)+)(?:\.\d*)?|\.\d+",
    ",": r"(?:\d+|[1-9]\d?\d?(?:[. ']\d\d\d)+)(?:,\d*)?|,\d+",
}
CURRENCY = (
    "[A-Z]{0,3}[$\u00a2-\u00a5\u0e3f\u20a0-\u20c0]|"  # the signs, as in $, R$ or €
    r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|kr\.?|Rs\.?"
)
# Any short word after a number is a unit. Before it only a currency is: "ward 7" is a name.
UNIT = r"[^-+\d\s(),./:][^\d\s()]{0,9}(?:[23]| [a-z]{2})?"  # such as kg, m2 or sq ft
# Official statistics flag a number with a letter, such as p for provisional, or with a footnote.
FLAGS = r" (?:[bcdefpru]{1,2}|[EPR])| ?(?:[*†‡]+|[(\[]\w{1,2}[)\]])"
NUMBER = {
    mark: re.compile(
        rf"(?P<sign>[-\u2013+(]?(?:(?P<before>{CURRENCY}) ?[-+(]?)?)(?P<digits>{digits})"
        rf"(?P<exponent>[eE][-+]?\d{{1,3}})?\)?(?:(?P<flag>{FLAGS})| ?(?P<after>{UNIT}))?[-)]?"
    )
    for mark, digits in DIGITS.items()
}
CLOCK = re.compile(
    r"(?:(\d+) days?,? )?(\d+)[:h]([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([AaPp])\.?[Mm]\.?)?"
)
WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "-inf": -math.inf}
TIME, FLAG = "<time>", "<flag>"  # stand in for a unit
SCALING_UNITS = {"k", "K", "M", "B", "mn", "bn", TIME}  # 5k is not the 5 beside it
LARGEST_FRACTION = 2  # larger numbers are not on the scale of percents
POSSIBLE, LIKELY, SURE = 1, 2, 3  # how well a column shows its decimal mark


@lru_cache(4096)  # choosing a column's type asks about each cell several times
def read_number(text: str, mark: str) -> tuple[float, str] | None:
    """Return a cell's number and its unit. A percent is a fraction, and a time is seconds."""
    if match := NUMBER[mark].fullmatch(text):
        sign, before, digits, exponent, flag, after = match.groups("")
        for between in THOUSANDS[mark]:
            digits = digits.replace(between, "")
        power = int(exponent[1:] or 0) - (2 if after == "%" else 0)
        value = float(f"{digits.replace(',', '.')}e{power}")
        negative = any(minus in sign for minus in "-\u2013(") or text.endswith("-")
        singular = after.removesuffix("s") if len(after) > 3 else after  # 1 day, 2 days
        return -value if negative else value, FLAG if flag and not before else before + singular
    if match := CLOCK.fullmatch(text):
        days, hours, minutes, seconds = map(float, match.groups(0)[:4])
        if match[5]:
            hours = hours % 12 + (12 if match[5].lower() == "p" else 0)
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds, TIME
    word = WORDS.get(text.lower().replace("infinity", "inf"))
    return None if word is None else (word, "")


@dataclass
class Numbers(ParsedType):
    """Converts to float64. Booleans are 0 and 1, percents are fractions, and times are seconds."""

    noun, missing = "a number", np.nan

    unit: str = ""
    decimal_mark: str | None = "."  # None until a cell shows it
    largest: float = math.inf  # of the training values that have this unit, without their signs
    codes: bool = False  # the cells were digit codes, among which a word is just a new code

    def convert(self, column: pd.Series) -> np.ndarray:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            values = np.array(column.values, np.float64)
        elif isinstance(column.dtype, pd.CategoricalDtype):
            return self.convert(column.astype(object))
        elif (kind := infer_dtype(column)) in DURATION_KINDS:
            return pd.to_timedelta(column).dt.total_seconds().to_numpy(np.float64)
        elif kind in NUMBER_KINDS:
            values = np.array(column.to_numpy(na_value=np.nan, dtype=object), np.float64)
        else:
            return super().convert(column)
        if self.unit == "%" and (beyond := np.abs(values) > self._largest_without_unit).any():
            raise ValueError(
                f"Column {column.name!r} held percents in training, but now has "
                f"{values[beyond][0]:g}. Write 10% as '10%' or as 0.1."
            )
        return values

    @property
    def _largest_without_unit(self) -> float:
        if self.unit == "%":  # a spreadsheet stores 10% as 0.1, but a typed 10 may mean the same
            return max(1, 2 * self.largest)
        return 0 if self.unit in SCALING_UNITS else math.inf

    def read(self, text: str) -> float | None:
        if not (number := read_number(text, self.decimal_mark or ".")):
            return None
        value, unit = number
        if unit == self.unit:
            return value
        if self.unit:
            fits = not unit and abs(value) <= self._largest_without_unit
        else:
            fits = unit == FLAG or (unit == "%" and self.largest <= LARGEST_FRACTION)
        return value if fits else None

    def read_usual(self, strings: pa.Array) -> pa.Array:
        mark, unit = self.decimal_mark, self.unit
        if mark == "." and not unit:
            with suppress(pa.ArrowInvalid):
                return strings.cast(pa.float64())
        digits = f"(?:{DIGITS[mark]})" if mark else r"\d+"
        usual = pc.match_substring_regex(
            strings, rf"^-?(\Q{unit}\E ?{digits}|{digits} ?\Q{unit}\E)$"
        )
        strings = pc.if_else(usual, strings, None)
        removed = dict.fromkeys([unit, *THOUSANDS[mark or "."]], "")
        for old, new in (removed | {"%": "e-2", ",": "." if mark == "," else ""}).items():
            strings = pc.replace_substring(strings, old, new) if old else strings
        with suppress(pa.ArrowInvalid):  # such as %5
            return strings.cast(pa.float64())
        return pa.nulls(len(strings), pa.float64())

    def settled(self, column: pd.Series, texts: list[str]) -> Self:
        if self.decimal_mark:
            return self
        return replace(self, decimal_mark=shown_mark(texts) or settle_mark(column, texts, ";", {}))

    def expects(self, stray: str) -> bool:
        is_number = not stray.isalnum() and any(read_number(stray, mark) for mark in NUMBER)
        return bool(self.strays or self.codes) and not is_number


def guess_numbers(texts: Collection[str]) -> Numbers:
    """Return the type that reads most of these cells, which may be none of them."""
    mark = shown_mark(texts)
    numbers = [number for text in texts if (number := read_number(text, mark or "."))]
    units = [""]
    for unit, count in Counter(u for _, u in numbers if u not in ("", FLAG)).most_common(1):
        # People leave out a currency or a percent sign, but "2" is not the "2A" beside it.
        if 4 * count > 3 * len(numbers) or re.fullmatch(f"{CURRENCY}|%", unit):
            units.insert(0, unit)
    guesses = [
        Numbers(unit, mark, max((abs(value) for value, u in numbers if u == unit), default=0))
        for unit in units
    ]
    return max(guesses, key=lambda guess: sum(guess.read(text) is not None for text in texts))


def shown_mark(texts: Collection[str]) -> str | None:
    """Return the decimal mark with which more cells are numbers, if there is one."""
    points, commas = (sum(bool(read_number(text, mark)) for text in texts) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def mark_evidence(mark: str, texts: Collection[str]) -> int:
    """Rate decimal commas: 1,2 may be a list of codes, 0,2 or -1,05 hardly, and 1.234,5 not."""
    if mark == "." or any(re.search(r"\d\.\d", text) for text in texts):
        return SURE
    likely = len(texts) > 50 or any(re.search(r"-|\b0,|,0", text) for text in texts)
    return LIKELY if likely else POSSIBLE


def settle_mark(
    column: pd.Series, texts: Collection[str], separator: str, marks: Mapping[str, int]
) -> str | None:
    """Settle a column such as 1.234 by the other columns' `marks` and by the file's separator."""
    likely = [mark for mark in marks if marks[mark] >= LIKELY]
    doubtful = [text for text in texts if read_number(text, ".") != read_number(text, ",")]
    if not doubtful:
        return likely[0] if len(likely) == 1 else "." if separator == "," else None
    written = "," if "," in doubtful[0] else "."
    if len(likely) == 1:
        # Between commas, a point is taken for thousands only if another column proves it.
        if (separator, written, marks[likely[0]]) != (",", ".", LIKELY):
            return likely[0]
    elif written == "." and separator != ";":
        return "."
    elif written == "," and not likely and (separator == ",") != ("," in marks):
        return "." if separator == "," else ","
    raise ValueError(
        f"{locate(column, doubtful)}, which could have decimals or thousands. "
        "Save the table with commas between cells, decimal points and no thousands marks."
    )
