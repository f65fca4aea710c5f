"""The labelled rows that an estimator learns from."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length, column_or_1d

from tabpfn_ext.tables.copies import originals
from tabpfn_ext.tables.encoding import Table, take_rows


class Examples(NamedTuple):
    table: Table
    labels: np.ndarray  # class numbers, or a regressor's targets
    groups: np.ndarray  # each row's entity; without any, each row is its own
    rows: np.ndarray  # each row's position in the user's table
    originals: np.ndarray  # for each of the user's rows, the one that it copies, or else itself

    @classmethod
    def of(cls, table: Table, labels: np.ndarray, groups: Any = None) -> "Examples":
        check_consistent_length(table, labels, groups)
        rows = np.arange(len(labels))
        if groups is None:
            return cls(table, labels, rows, rows, rows)
        entities = pd.factorize(column_or_1d(np.asarray(groups, dtype=object)))[0]
        # A row whose entity is not known stands alone.
        return cls(table, labels, np.where(entities < 0, -1 - rows, entities), rows, rows)

    def without_copies(self) -> "Examples":
        copied = originals(pd.DataFrame(self.table, copy=False), self.labels)
        return self._replace(originals=copied).take(np.unique(copied))

    def take(self, kept: np.ndarray) -> "Examples":
        """Keep the rows at these ascending positions."""
        if len(kept) == len(self.labels):
            return self
        parts = self.labels[kept], self.groups[kept], self.rows[kept]
        return Examples(take_rows(self.table, kept), *parts, self.originals)
