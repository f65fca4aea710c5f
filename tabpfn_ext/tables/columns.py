"""What a column holds, and how each kind becomes numbers or categories."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

MAX_STRING_CATEGORIES = 40  # a string column with more distinct values is free text
TEXT_COMPONENTS = 8
LARGEST_VALUE = float(np.finfo(np.float32).max)
NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}


class Column(NamedTuple):
    """Floats, or for categories also text; NaN is a missing value in both."""

    values: np.ndarray
    nominal: bool = False

    def varies(self) -> bool:
        return len(pd.unique(self.values)) > 1

    def categories(self) -> pd.Index:
        return pd.Index(np.unique(self.values[~pd.isna(self.values)]), dtype=self.values.dtype)

    def codes(self, categories: pd.Index, unknown: float) -> np.ndarray:
        """Each value's position among `categories`, as floats; missing values stay NaN."""
        codes = categories.get_indexer(pd.Index(self.values, dtype=self.values.dtype))
        return np.where(codes >= 0, codes, np.where(pd.isna(self.values), np.nan, unknown))


ColumnReader = Callable[[pd.Series], list[Column]]


def fit_reader(column: pd.Series) -> ColumnReader:
    """Choose how to read a column, from its training values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Categories(column)
    kind = types.infer_dtype(column, skipna=True)
    if kind == "complex":
        raise ValueError("Complex data not supported")
    if kind in NUMBER_KINDS:
        return read_numbers
    if kind in ("datetime64", "datetime", "date"):
        return Dates(column)
    if kind in ("timedelta64", "timedelta"):
        return read_durations
    present, distinct = column.dropna(), len(Column(_as_text(column)).categories())
    few = distinct <= MAX_STRING_CATEGORIES
    if few and 2 * distinct <= len(present):
        return Categories(column)
    if pd.to_numeric(present, errors="coerce").notna().all():
        return read_numbers
    if _as_dates(present, errors="coerce").notna().all():
        return Dates(column)
    return Categories(column) if few else Text(column)


def read_numbers(column: pd.Series) -> list[Column]:
    values = np.asarray(column)
    if values.dtype.kind not in "biuf":
        values = np.where(pd.isna(values), np.nan, values.astype(object))
    values = values.astype(np.float64)
    if (np.abs(values) > LARGEST_VALUE).any():
        raise ValueError("it holds infinity or a value too large for float32; use NaN for a gap")
    return [Column(values)]


def read_durations(column: pd.Series) -> list[Column]:
    return read_numbers(pd.to_timedelta(column).dt.total_seconds())


class Categories:
    """Numbers stay numbers, so that 1 and 1.0 are one category; all else is compared as text."""

    def __init__(self, column: pd.Series) -> None:
        self.numeric = types.infer_dtype(np.asarray(column), skipna=True) in NUMBER_KINDS

    def __call__(self, column: pd.Series) -> list[Column]:
        if not self.numeric:
            return [Column(_as_text(column), nominal=True)]
        if np.asarray(column).dtype == object:  # text is none of the known numbers
            column = pd.to_numeric(column.astype(object), errors="coerce")
        return [read_numbers(column)[0]._replace(nominal=True)]


class Dates:
    """Seconds since the first training date, and the calendar fields that vary in training."""

    def __init__(self, column: pd.Series) -> None:
        from skrub import DatetimeEncoder

        dates = _as_dates(column)
        self.origin = dates.min()
        self.calendar = DatetimeEncoder(add_weekday=True, add_total_seconds=False)
        self.varying = (self.calendar.fit_transform(dates).nunique() > 1).to_numpy()

    def __call__(self, column: pd.Series) -> list[Column]:
        dates = _as_dates(column)
        fields = self.calendar.transform(dates).to_numpy(np.float64, na_value=np.nan)
        return [*read_durations(dates - self.origin), *map(Column, fields.T[self.varying])]


class Text:
    def __init__(self, column: pd.Series) -> None:
        from skrub import StringEncoder

        self.encoder = StringEncoder(n_components=TEXT_COMPONENTS, random_state=0)
        self.encoder.fit(_as_sentences(column))

    def __call__(self, column: pd.Series) -> list[Column]:
        components = self.encoder.transform(_as_sentences(column))
        return list(map(Column, np.where(column.isna(), np.nan, components.to_numpy(np.float64).T)))


def _as_text(column: pd.Series) -> np.ndarray:
    values = np.asarray(column, dtype=object)
    return np.where(pd.isna(values), np.nan, np.frompyfunc(str, 1, 1)(values))


def _as_sentences(column: pd.Series) -> pd.Series:
    return pd.Series(_as_text(column), dtype=object, name="text").fillna("")


def _as_dates(column: pd.Series, errors: Any = "raise") -> pd.Series:
    # Only ISO text is read as a date: 01/02/2024 could mean two days.
    return pd.to_datetime(column, format="ISO8601", utc=True, errors=errors).rename("date")
