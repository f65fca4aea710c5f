"""Dates as people write them, with or without a time and its zone."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabpfn_ext.tables.cells import ParsedType, locate

LAST_YEAR = 2039  # the newest of a column's two-digit years is no later
MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august"]
MONTHS += ["september", "october", "november", "december"]
SHORT_MONTHS = [month[:3] for month in MONTHS]
MONTH = rf"({'|'.join([*MONTHS, *SHORT_MONTHS, 'sept'])})\.?"
WEEKDAY, DAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]*", r"\d\d?(st|nd|rd|th|\.)?"
YEAR_FIRST = rf"\d{{4}}[-/.年](\d\d?|{MONTH})[-/.月]\d\d?日?"
YEAR_LAST = r"\d\d?[-/.] ?\d\d?[-/.] ?\d{4}|\d\d?/\d\d?/\d\d|[0-3]\d\.(0[1-9]|1[0-2])\.\d\d"
MONTH_NAMED = rf"({DAY}[- /]?{MONTH},?[- /]?|{MONTH} {DAY},?[- ])(\d\d)?\d\d"
WHOLE_MONTH = rf"(19|20)\d\d-(0[1-9]|1[0-2])|({MONTH}[- ]|(0[1-9]|1[0-2])/)(19|20)\d\d"
DATE = re.compile(
    rf"({WEEKDAY} )?(?P<day>{YEAR_FIRST}|(?P<either_order>{YEAR_LAST})|{MONTH_NAMED}|{WHOLE_MONTH})"
    r"([ T,]+(?P<time>\d\d?:\d\d.*))?",
    re.IGNORECASE,
)
FIELD = re.compile(r"\d+|[a-z]{3,}", re.IGNORECASE)
ZONE = re.compile(r":\d\d.*(Z|[-+]\d[\d:]*|UTC|GMT)$")
ISO_DATE = r"^[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d|$)"
# A spreadsheet counts days. It shows this number where a cell has lost its date format.
DAY_NUMBER, DAY_ZERO = re.compile(r"[1-5]\d{4}(\.\d+)?"), np.datetime64("1899-12-30", "us")


@dataclass
class Dates(ParsedType):
    """Converts to datetime64. Times that have a zone become UTC."""

    noun, missing = "a valid date", np.datetime64("NaT", "us")

    zoned: bool = False
    day_first: bool | None = None  # None until a cell shows it
    first_year: int = LAST_YEAR - 99  # of the century in which two-digit years lie

    def convert(self, column: pd.Series) -> np.ndarray:
        if column.dtype.kind != "M" or isinstance(column.dtype, pd.ArrowDtype):
            return super().convert(column)
        if isinstance(column.dtype, pd.DatetimeTZDtype) != self.zoned and column.notna().any():
            raise self._zone_error(f"Column {column.name!r}")
        return column.values.astype("datetime64[us]")

    def read(self, text: str) -> np.datetime64 | None:
        if not (match := DATE.fullmatch(text)):
            if self.zoned or not DAY_NUMBER.fullmatch(text):
                return None
            return DAY_ZERO + np.timedelta64(round(float(text) * 86_400), "s")
        first, second, third = _fields(match)
        if len(first) == 4 and first.isdecimal():
            year, month, day = first, second, third
        elif second.isalpha() or (self.day_first and not first.isalpha()):
            day, month, year = first, second, third
        else:
            month, day, year = first, second, third
        in_century = self.first_year + (int(year) - self.first_year) % 100
        with suppress(ValueError, OverflowError):
            written = date(
                int(year) if len(year) == 4 else in_century,
                SHORT_MONTHS.index(month[:3].lower()) + 1 if month.isalpha() else int(month),
                int(day),
            )
            moment = pd.Timestamp(f"{written} {match['time'] or '00:00'}")
            if bool(moment.tzinfo) == self.zoned:
                return moment.to_datetime64()
        return None

    def read_usual(self, strings: pa.Array) -> pa.Array:
        kind = pa.timestamp("us", "UTC" if self.zoned else None)
        with suppress(pa.ArrowInvalid):
            return pc.if_else(pc.match_substring_regex(strings, ISO_DATE), strings, None).cast(kind)
        return pa.nulls(len(strings), kind)

    def settled(self, column: pd.Series, texts: list[str]) -> Self:
        if self.day_first is not None:
            return self
        return replace(self, day_first=_is_day_first(column, texts))

    def expects(self, stray: str) -> bool:
        return bool(self.strays) and not DATE.fullmatch(stray)

    def stray_error(self, column: pd.Series, strays: list[str]) -> ValueError:
        if DATE.fullmatch(strays[0]) and bool(ZONE.search(strays[0])) != self.zoned:
            return self._zone_error(f"{locate(column, strays)}, which")
        return super().stray_error(column, strays)

    def _zone_error(self, subject: str) -> ValueError:
        return ValueError(
            f"{subject} has {'no' if self.zoned else 'a'} time zone, unlike the training rows, so "
            "the hours cannot be compared. Give all times a zone, or none."
        )


def dates_among(texts: Collection[str]) -> list[str]:
    """Return the cells that have the form of a date. A day number needs a real date beside it."""
    dates = [text for text in texts if DATE.fullmatch(text)]
    return dates and dates + [text for text in texts if DAY_NUMBER.fullmatch(text)]


def fit_dates(column: pd.Series, texts: Collection[str]) -> Dates:
    zoned = 2 * sum(bool(ZONE.search(text)) for text in texts) > len(texts)
    return Dates(zoned, _is_day_first(column, texts), _first_year(column, texts))


def _fields(match: re.Match[str]) -> list[str]:
    fields = FIELD.findall(match["day"])
    if len(fields) == 2:  # a month stands for its first day
        return [*(fields if re.match(r"\d{4}", fields[0]) else fields[::-1]), "1"]
    return fields


def _is_day_first(column: pd.Series, texts: Collection[str]) -> bool | None:
    matches = [match for match in map(DATE.fullmatch, texts) if match and match["either_order"]]
    pairs = [(int(first), int(second)) for first, second, _ in map(_fields, matches)]
    day_first = any(second <= 12 < first for first, second in pairs)
    month_first = any(first <= 12 < second for first, second in pairs)
    if day_first != month_first:
        return day_first
    if all(first == second for first, second in pairs):
        return None
    if not day_first and all("." in match["day"] for match in matches):
        return True  # nobody writes the month first with dots
    raise ValueError(
        f"{locate(column, [matches[0].string])}, and the column does not show whether the day or "
        "the month comes first. Write dates like 2024-01-31."
    )


def _first_year(column: pd.Series, texts: Collection[str]) -> int:
    """Begin the century of two-digit years amid the longest run of years that no cell has."""
    matches = filter(None, map(DATE.fullmatch, texts))
    short = {m.string: int(_fields(m)[2]) for m in matches if not re.search(r"\d{4}", m["day"])}
    if not short:
        return Dates.first_year
    years = np.unique([*short.values()])
    gaps = np.diff(years, append=years[0] + 100)
    if gaps.max() < max(10, 2 * np.sort([0, *gaps])[-2]):
        raise ValueError(
            f"{locate(column, short)}, and the column does not show which century its years "
            "are in. Write dates like 2024-01-31."
        )
    newest = LAST_YEAR - (LAST_YEAR - years[gaps.argmax()]) % 100
    return int(newest + gaps.max() // 2 - 99)
