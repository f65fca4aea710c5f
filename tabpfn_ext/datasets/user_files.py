"""A user's own table: which column is the target, which are ids, and what the others hold."""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from tabpfn_ext.datasets.cleaning import RawTable, build_table
from tabpfn_ext.datasets.column_roles import ColumnRoles, assign_roles
from tabpfn_ext.datasets.dataset import Dataset
from tabpfn_ext.datasets.features import as_category, as_feature
from tabpfn_ext.datasets.folds import Ties
from tabpfn_ext.datasets.id_columns import find_unnamed_entity, share_ids
from tabpfn_ext.datasets.layout import blank_rows
from tabpfn_ext.datasets.names import plain_name, same_column
from tabpfn_ext.datasets.table_files import naming_file, read_chunks, read_whole
from tabpfn_ext.datasets.target_column import USUAL_TARGETS, LabelReader, find_target, guess_type
from tabpfn_ext.datasets.tasks import TableOptions
from tabpfn_ext.tables.cells import as_strings
from tabpfn_ext.tables.typer import FreeText, Numbers, choose_types


def read_table(path: str | os.PathLike[str], target: str | None = None) -> pd.DataFrame:
    """Read a file as the command line does.

    Parameters
    ----------
    path : str or path
        A CSV, Excel, Parquet or ARFF file.
    target : str, optional
        The column of labels, which keep their spelling. By default it is the one called
        ``target``, ``class`` or ``label``, if there is one.

    Returns
    -------
    pandas.DataFrame
        Every row of the table that holds anything. The features are floats, categories, dates or
        free text, sorted by name, and the target comes last. Columns that number the rows or
        identify an entity are no features: they form the index. A warning names what could not be
        read, such as a totals row or a stray word among numbers.
    """
    file = LabelledFile(Path(path).expanduser(), TableOptions(target=target), "none")
    for note in file.losses:
        warnings.warn(note, stacklevel=2)
    table = file.frame.reset_index(drop=True)
    if file.target and is_numeric_dtype(labels := table[file.target]) and (labels % 1 == 0).all():
        table[file.target] = labels.astype(np.int64)
    ids = [
        pd.Index(as_strings(column).fill_null("").to_pylist(), object, name=name)
        for name, column in file.ids.items()
    ]
    return table.set_index(ids) if ids else table


class LabelledFile:
    """A file of training rows. Its columns' types then hold for test rows and new rows.

    `default_target` is `find_target`'s. An id that the first rows of `new_file` share is a feature.
    """

    def __init__(
        self,
        path: Path,
        options: TableOptions,
        default_target: str = "error",
        new_file: Path | None = None,
    ) -> None:
        self.type = options.type
        self.notes: list[str] = []
        self.losses: list[str] = []  # the notes on what could not be read
        with naming_file(path):
            cells = self._read_cells(path, options.target)
            if default_target == "error" and path.suffix.lower() == ".arff":
                default_target = "last"
            self.target = find_target(list(cells), options.target, default_target)
        if options.target is None:
            self.notes.append(f"The target is the column {self.target!r}.")
        self.names = set(map(plain_name, cells))
        new_rows = next(self.read_like(new_file, lambda _: None)) if new_file else None
        with naming_file(path):
            roles = assign_roles(cells, self.target, options, new_rows, self.notes)
            self.ids = cells[roles.ids]
            levels = {n: as_category(as_feature(cells[n], FreeText())) for n in roles.nominal}
            self._fit(cells.assign(**levels), roles.features)
            untied = options.ungrouped and not roles.time
            self._ties = None if untied else self._find_ties(cells, roles, new_rows)

    def _read_cells(self, path: Path, target: str | int | None) -> pd.DataFrame:
        """Read the file without its empty rows."""
        known = [plain_name(target)] if isinstance(target, str) else USUAL_TARGETS
        cells = read_whole(path, known, self.losses.append)
        self._separator = cells.attrs.pop("separator", None)
        filled = np.ones(len(cells), bool)
        if self._separator:
            if cells.index[0] > 2:
                self.notes.append(f"The first row of data is line {cells.index[0]} of {path.name}.")
            is_name = (cells.iloc[:, -2:] == cells.columns[-2:]).fillna(False)
            for line in cells.index[is_name.all(axis=1)]:
                raise ValueError(f"Line {line} repeats the header. Remove it.")
            filled = ~cells.index.isin(blank_rows(cells))
        self.source_rows = np.flatnonzero(filled)
        return cells[filled]

    def _find_ties(
        self, cells: pd.DataFrame, roles: ColumnRoles, new_rows: pd.DataFrame | None
    ) -> Ties:
        if roles.time:
            return Ties(cells[roles.entities], _times(cells[roles.time], self._separator))
        if self.target and not roles.entities:
            name = find_unnamed_entity(self.frame, self.target, self.type == "regression")
            if name and not share_ids(cells[name], new_rows):
                self.notes.append(
                    f"{name!r} acts as an id: rows that share it share their label. "
                    "If it is an ordinary feature, use --group none."
                )
                return Ties(cells[[name]])
        return Ties(cells[roles.entities])

    def _fit(self, cells: pd.DataFrame, features: set[str]) -> None:
        # Models depend a little on the order of columns; scores should not depend on the file's.
        names = sorted(features, key=lambda name: (plain_name(name), name))
        columns = [cells[name] for name in (*names, self.target) if name]
        fitted = choose_types(columns, self._separator)
        self.types = dict(zip(names, fitted, strict=False))
        self.losses += [kind.note for kind in self.types.values() if kind.note]
        if self.target:
            numeric = [cells[n] for n, kind in self.types.items() if isinstance(kind, Numbers)]
            self._labels = LabelReader(columns[-1], fitted[-1], self.type, numeric)
        self.frame = self.convert(cells, labelled=bool(self.target))
        if self.target:
            numbers = self._labels.numbers or Numbers()
            self.losses += [numbers.note] if numbers.note else []
            self.type = self.type or guess_type(self.frame[self.target], numbers.unit, self.notes)

    @property
    def raw(self) -> RawTable:
        raw = RawTable(self.frame, self.target, notes=(*self.losses, *self.notes), type=self.type)
        return raw._replace(typed=True, ties=self._ties, source_rows=self.source_rows)

    @cached_property
    def dataset(self) -> Dataset:
        """All labelled rows, without folds."""
        return build_table(self.raw, n_folds=0)

    def read_like(self, path: Path, say: Callable[[str], None]) -> Iterator[pd.DataFrame]:
        """Yield the cells of another file with these columns, a chunk at a time."""
        with naming_file(path):
            yield from read_chunks(path, self.names, say)

    def read_new_rows(
        self, path: Path, say: Callable[[str], None]
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Yield those id columns that another file has, and its features, a chunk at a time."""
        for cells in self.read_like(path, say):
            ids = [name for name in (same_column(name, cells) for name in self.ids) if name]
            with naming_file(path):
                features = self.convert(cells, labelled=False)
            yield cells[ids], features.reset_index(drop=True)

    def convert(self, cells: pd.DataFrame, labelled: bool) -> pd.DataFrame:
        """Give this file's features, and its target if `labelled`, from any file's cells."""

        def column(name: str) -> pd.Series:
            if not (found := same_column(name, cells)):
                raise ValueError(f"It lacks the column {name!r}, which the training rows have.")
            return cells[found]

        separator, columns = cells.attrs.get("separator", self._separator), {}
        for name, kind in self.types.items():
            if separator != self._separator and isinstance(kind, Numbers):
                # Another program wrote this file, perhaps with another decimal mark.
                kind = replace(kind, decimal_mark="." if separator == "," else None)
            if labelled and isinstance(kind, Numbers):  # a score must not hide unread cells
                kind = replace(kind, codes=False)
            columns[name] = as_feature(column(name), kind)
        if labelled:
            columns[self.target] = self._labels.convert(column(self.target))
        return pd.DataFrame(columns, index=cells.index)


def _times(column: pd.Series, separator: str | None) -> pd.Series:
    times = as_feature(column, *choose_types([column], separator))
    for row in times.index[times.isna() | (times.dtype.kind == "O")]:
        raise ValueError(
            f"The time column {column.name!r} needs a date or a number in every row, "
            f"but {times.index.name or 'row'} {row} has none."
        )
    return times
