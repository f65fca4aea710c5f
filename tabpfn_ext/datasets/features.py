"""A column in one of the forms that a Dataset holds."""

import numpy as np
import pandas as pd

from tabpfn_ext.tables.cells import spell
from tabpfn_ext.tables.typer import Categories, ColumnType


def as_feature(column: pd.Series, kind: ColumnType) -> pd.Series:
    """Convert a column to float64, a category of sorted strings, a date or free text."""
    if isinstance(kind, Categories):
        codes, levels = kind.factorize(column)
        return pd.Series(
            as_category(pd.Series(levels)).array[codes], column.index, name=column.name
        )
    values = kind.convert(column)
    if values.dtype == np.float64 and np.isinf(values).any():
        raise ValueError(f"Column {column.name!r} holds an infinite value; empty that cell.")
    return pd.Series(values, column.index, values.dtype, column.name, copy=False)


def as_category(column: pd.Series) -> pd.Series:
    """Return categories that are the values present, as strings, in sorted order."""
    codes, values = pd.factorize(column)
    texts = [spell(value) for value in values]
    categories = pd.Index(sorted(set(texts)))
    codes = np.append(categories.get_indexer(texts), -1)[codes]  # -1, missing, stays last
    return pd.Series(pd.Categorical.from_codes(codes, categories), column.index, name=column.name)
