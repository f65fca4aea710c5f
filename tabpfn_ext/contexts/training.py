"""From the user's rows to those that contexts are drawn from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.contexts.features import FeaturePreparer
from tabpfn_ext.contexts.groups import Groups
from tabpfn_ext.contexts.task import Task
from tabpfn_ext.tables.encoding import (
    LevelExtras,
    Table,
    TableCleaner,
    categories_of,
    stack_columns,
    take_rows,
)
from tabpfn_ext.tables.examples import Examples


class Training(NamedTuple):
    """The rows are shuffled: any prefix is a random sample, and ties ignore the file's order."""

    features: np.ndarray  # float32, without gaps
    levels: np.ndarray  # each column's number of categories, or 0 for a number
    task: Task  # holds the labels
    groups: Groups
    seed: int
    source_rows: np.ndarray  # each row's position in the user's table
    originals: np.ndarray  # for each of the user's rows, the one that it copies, or else itself

    @property
    def is_learnable(self) -> bool:
        return self.task.varies and bool(np.ptp(self.features, axis=0).any())

    def thinned(self) -> "Training":
        """Keep no more of each entity's rows than one context may hold."""
        rows = self.groups.thinned(np.arange(len(self.features)), self.seed)
        if len(rows) == len(self.features):
            return self
        return self._replace(
            features=self.features[rows],
            task=self.task.take(rows),
            groups=Groups(rows),
            source_rows=self.source_rows[rows],
        )

    def in_users_order(self) -> np.ndarray:
        """Return where each of the user's rows is here. Rows that were left out are skipped."""
        places = np.full(len(self.originals), -1)
        places[self.source_rows] = np.arange(len(self.source_rows))
        places = places[self.originals]
        return places[places >= 0]


class TablePreparer:
    """Types a table's columns, and makes them fit for the backbone.

    `sources` gives, for each prepared column, the user's column that it was made from.
    """

    def __init__(self, level_extras: LevelExtras = None) -> None:
        self._level_extras = level_extras

    def fit(self, examples: Examples, task_type: type[Task], seed: int) -> Training:
        order = np.random.default_rng(seed).permutation(len(examples.labels))
        task, groups = task_type(examples.labels[order]), Groups(examples.groups[order])
        targets = task.as_columns(slice(None))
        self._cleaner = TableCleaner(examples.table, self._level_extras, targets[order.argsort()])
        by_source = self._cleaner.by_source(examples.table)
        columns = [column for made in by_source.values() for column in made]
        self._categories = categories_of(columns)
        self._features = FeaturePreparer({at: len(each) for at, each in self._categories.items()})
        values = stack_columns(columns, self._categories, unknown=np.nan)[order]
        features = self._features.fit_transform(values, task, groups)
        groups.limit_by_likeness(features, targets)
        made_from = np.array([source for source, made in by_source.items() for _ in made])
        self.sources = made_from[self._features.sources]
        levels, rows = self._features.levels, examples.rows[order]
        return Training(features, levels, task, groups, seed, rows, examples.originals)

    def transform(self, table: Table) -> np.ndarray:
        values = stack_columns(self._cleaner(table), self._categories, unknown=np.nan)
        return self._features.transform(values)

    def in_chunks(self, table: Table, budget: Budget, load: int = 0) -> Iterator[np.ndarray]:
        """Prepare as many rows at a time as the budget holds, with `load` more columns' worth."""
        step = budget.table_rows(len(self.sources) + load)
        for start in range(0, len(table), step):
            is_whole = len(table) <= step
            yield self.transform(
                table if is_whole else take_rows(table, slice(start, start + step))
            )
