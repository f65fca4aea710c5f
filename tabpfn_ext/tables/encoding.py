"""From any table to one of floats and categories, and on to a float array."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array

from tabpfn_ext.tables.calendar import DateFields
from tabpfn_ext.tables.columns import (
    Column,
    LevelVectors,
    SpelledLevels,
    TextComponents,
    has_many_levels,
)
from tabpfn_ext.tables.typer import Categories, ColumnType, Dates, FreeText, fit_types

Table: TypeAlias = pd.DataFrame | np.ndarray
# What stands beside the codes of a category of many levels: `LevelVectors`, or `SpelledLevels`.
LevelExtras: TypeAlias = Literal["vectors", "spelling", None]

LARGEST_VALUE = float(np.finfo(np.float32).max)


def as_table(data: Any) -> Table:
    """Check that `data` is a dense, non-empty table, without converting its values."""
    if not isinstance(data, pd.DataFrame | np.ndarray) and hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        data = pd.DataFrame(list(data))
    if isinstance(data, pd.DataFrame):
        if data.empty:
            raise ValueError(f"The table has shape {data.shape}; it needs a row and a column.")
        return data
    if isinstance(data, list | tuple):  # numpy would turn the numbers of mixed rows into text
        data = np.array(data, dtype=object)
    return check_array(data, dtype=None, ensure_all_finite=False)


def take_rows(table: Table, rows: slice | np.ndarray) -> Table:
    return table.iloc[rows] if isinstance(table, pd.DataFrame) else table[rows]


class TableCleaner:
    """Reads every column as numbers or categories, and drops those that are empty in training.

    `targets` (rows, outputs), if given, decide which calendar fields a date gets.
    """

    def __init__(
        self, table: Table, levels: LevelExtras = "vectors", targets: np.ndarray | None = None
    ) -> None:
        columns = _columns(table)
        self._types: dict[int, ColumnType] = {}
        self._expanders: dict[int, Callable[[np.ndarray], list[Column]]] = {}
        for at, (column, kind) in enumerate(zip(columns, fit_types(columns), strict=True)):
            values = kind.convert(column)
            if pd.isna(values).all():
                continue
            self._types[at] = kind
            if isinstance(kind, Dates):
                self._expanders[at] = DateFields(values, targets)
            elif levels == "spelling" and values.dtype == object and has_many_levels(values):
                self._expanders[at] = SpelledLevels(values)
            elif isinstance(kind, FreeText):
                self._expanders[at] = TextComponents(values)
            elif levels == "vectors" and isinstance(kind, Categories) and has_many_levels(values):
                self._expanders[at] = LevelVectors(values)

    def __call__(self, table: Table) -> list[Column]:
        return [column for columns in self.by_source(table).values() for column in columns]

    def by_source(self, table: Table) -> dict[int, list[Column]]:
        """Return the columns that each of the table's becomes, by its position."""
        columns, cleaned = _columns(table), {}
        for at, kind in self._types.items():
            values = kind.convert(columns[at])
            if values.dtype == np.float64 and (np.abs(values) > LARGEST_VALUE).any():
                raise ValueError(
                    f"Column {columns[at].name!r} holds infinity or a value too large for "
                    "float32; use NaN for a gap."
                )
            if at in self._expanders:
                cleaned[at] = self._expanders[at](values)
            else:
                cleaned[at] = [Column(values, nominal=isinstance(kind, Categories))]
        return cleaned or {0: [Column(np.zeros(len(table)))]}


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns any table into a float64 array. Categories become codes; unknown ones become NaN.

    With `level_vectors`, a category of many levels also gets a fixed random vector for each level.
    A model that has its own treatment of categories does better without.
    """

    def __init__(self, level_vectors: bool = True) -> None:
        self.level_vectors = level_vectors

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        table = as_table(X)
        self.cleaner_ = TableCleaner(table, "vectors" if self.level_vectors else None)
        columns = self.cleaner_(table)
        self.categories_ = categories_of(columns)
        return stack_columns(columns, self.categories_, unknown=np.nan)

    def transform(self, X: Any) -> np.ndarray:
        return stack_columns(self.cleaner_(as_table(X)), self.categories_, unknown=np.nan)


def categories_of(columns: list[Column]) -> dict[int, pd.Index]:
    return {at: column.categories() for at, column in enumerate(columns) if column.nominal}


def stack_columns(
    columns: list[Column], categories: dict[int, pd.Index], unknown: float
) -> np.ndarray:
    """Return a float array in which the columns that have `categories` are their codes."""
    return np.column_stack(
        [
            column.codes(categories[at], unknown) if at in categories else column.values
            for at, column in enumerate(columns)
        ]
    )


def _columns(table: Table) -> list[pd.Series]:
    return [column for _, column in pd.DataFrame(table, copy=False).items()]
