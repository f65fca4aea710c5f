"""From any table to one of floats and categories, and on to a float array."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array

from tabpfn_ext.tables.columns import fit_reader

LARGEST_VALUE = float(np.finfo(np.float32).max)

Table = pd.DataFrame | np.ndarray


def as_table(data: Any) -> Table:
    """Check that `data` is a dense, non-empty table, without converting its values."""
    if not isinstance(data, pd.DataFrame | np.ndarray) and hasattr(data, "to_pandas"):
        data = data.to_pandas()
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
    """Leaves only float64 and category columns, and drops those that are empty in training."""

    def __init__(self, table: Table) -> None:
        self._readers = {}
        for position, (name, column) in enumerate(pd.DataFrame(table, copy=False).items()):
            if column.notna().any():
                with _naming(name):
                    self._readers[position] = fit_reader(column)

    def __call__(self, table: Table) -> list[Any]:
        """Return the clean columns: float arrays and `pd.Categorical`s."""
        columns = []
        for position, (name, column) in enumerate(pd.DataFrame(table, copy=False).items()):
            if position in self._readers:
                with _naming(name):
                    columns += map(_finite, self._readers[position](column))
        return columns or [np.zeros(len(table))]


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns any table into a float64 array. Categories become codes; unknown ones become NaN."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        table = as_table(X)
        self.cleaner_ = TableCleaner(table)
        columns = self.cleaner_(table)
        self.categories_ = [getattr(column, "categories", None) for column in columns]
        return self._stack(columns)

    def transform(self, X: Any) -> np.ndarray:
        return self._stack(self.cleaner_(as_table(X)))

    def _stack(self, columns: list[Any]) -> np.ndarray:
        for position, known in enumerate(self.categories_):
            if known is not None:
                codes = known.get_indexer(np.asarray(columns[position]))
                columns[position] = np.where(codes < 0, np.nan, codes)
        return np.column_stack(columns)


def _finite(column: Any) -> Any:
    values = np.asarray(getattr(column, "categories", column))
    if values.dtype.kind == "f" and (np.abs(values) > LARGEST_VALUE).any():
        raise ValueError("it holds infinity or a value too large for float32; use NaN for a gap")
    return column


@contextmanager
def _naming(column: Any) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"Column {column!r} cannot be used: {error}.") from error
