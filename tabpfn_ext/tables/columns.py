"""What a column holds, and how each kind becomes numbers or categories."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from pandas.api import types

MAX_STRING_CATEGORIES = 40  # a string column with more distinct values is free text
TEXT_COMPONENTS = 8
NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}


class ColumnReader(Protocol):
    def __call__(self, column: pd.Series) -> list[Any]:
        """Return float arrays with NaN for missing values, or one `pd.Categorical`."""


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
    if _as_text(column).nunique() <= MAX_STRING_CATEGORIES:
        return Categories(column)
    present = column.dropna()
    if pd.to_numeric(present, errors="coerce").notna().all():
        return read_numbers
    if _as_dates(present, errors="coerce").notna().all():
        return Dates(column)
    return Text(column)


def read_numbers(column: pd.Series) -> list[Any]:
    if not types.is_numeric_dtype(column.dtype):
        column = pd.to_numeric(column.astype(object).where(column.notna(), np.nan))
    return [column.to_numpy(np.float64, na_value=np.nan)]


def read_durations(column: pd.Series) -> list[Any]:
    return read_numbers(pd.to_timedelta(column).dt.total_seconds())


class Categories:
    """Numbers stay numbers, so that 1 and 1.0 are one category; all else is compared as text."""

    def __init__(self, column: pd.Series) -> None:
        values = np.asarray(column.dropna())
        self.numeric = types.infer_dtype(values) in NUMBER_KINDS

    def __call__(self, column: pd.Series) -> list[Any]:
        return [pd.Categorical(read_numbers(column)[0] if self.numeric else _as_text(column))]


class Dates:
    """Seconds since the first training date, and the calendar fields that vary in training."""

    def __init__(self, column: pd.Series) -> None:
        from skrub import DatetimeEncoder

        dates = _as_dates(column)
        self.origin = dates.min()
        self.calendar = DatetimeEncoder(add_weekday=True, add_total_seconds=False)
        self.varying = (self.calendar.fit_transform(dates).nunique() > 1).to_numpy()

    def __call__(self, column: pd.Series) -> list[Any]:
        dates = _as_dates(column)
        fields = self.calendar.transform(dates).to_numpy(np.float64, na_value=np.nan)
        return [*read_durations(dates - self.origin), *fields.T[self.varying]]


class Text:
    def __init__(self, column: pd.Series) -> None:
        from skrub import StringEncoder

        self.encoder = StringEncoder(n_components=TEXT_COMPONENTS, random_state=0)
        self.encoder.fit(_as_text(column).fillna("").rename("text"))

    def __call__(self, column: pd.Series) -> list[Any]:
        components = self.encoder.transform(_as_text(column).fillna("").rename("text"))
        return list(np.where(column.isna().to_numpy(), np.nan, components.to_numpy(np.float64).T))


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(object).map(str, na_action="ignore").astype(object).where(column.notna())


def _as_dates(column: pd.Series, errors: Any = "raise") -> pd.Series:
    # Only ISO text is read as a date: 01/02/2024 could mean two days.
    return pd.to_datetime(column, format="ISO8601", utc=True, errors=errors).rename("date")
