"""A user's own table: which column is the target, which are ids, and what the others hold."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from tabpfn_ext.datasets.cleaning import RawTable, as_feature, build_table
from tabpfn_ext.datasets.csv_files import blank_rows
from tabpfn_ext.datasets.dataset import Dataset
from tabpfn_ext.datasets.folds import Ties
from tabpfn_ext.datasets.leaks import SAVED_INDEX, find_ids
from tabpfn_ext.datasets.names import find_column, listing, plain_name
from tabpfn_ext.datasets.table_files import naming_file, read_chunks, read_whole
from tabpfn_ext.datasets.targets import USUAL_TARGETS, Labels, find_target
from tabpfn_ext.tables.cells import Cells, spell
from tabpfn_ext.tables.typer import FreeText, Numbers, fit_types

NO_GROUPS = "none"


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
        Every row of the file that holds anything. The features are floats, categories, dates or
        free text, sorted by name, and the target comes last. Columns that number the rows or
        identify an entity are no features: they form the index.
    """
    file = LabelledFile(Path(path).expanduser(), target, default_target="none")
    table = file.frame.reset_index(drop=True)
    if file.target and is_numeric_dtype(labels := table[file.target]) and (labels % 1 == 0).all():
        table[file.target] = labels.astype(np.int64)
    ids = _as_text(file.ids).reset_index(drop=True)
    return table.set_index([column for _, column in ids.items()]) if file.id_columns else table


class LabelledFile:
    """A file of training rows. Its columns' types then hold for test rows and new rows.

    The options are those of TaskSpec; `default_target` is `find_target`'s.
    """

    def __init__(
        self,
        path: Path,
        target: str | int | None = None,
        type: str | None = None,
        group: str | None = None,
        time: str | None = None,
        drop: Iterable[str] = (),
        keep: Iterable[str] = (),
        default_target: str = "error",
    ) -> None:
        self.type = type
        self.notes: list[str] = []
        with naming_file(path):
            cells = self._read_cells(path, target)
            if default_target == "error" and path.suffix.lower() == ".arff":
                default_target = "last"
            self.target = find_target(list(cells), target, default_target)
            if target is None:
                self.notes.append(f"The target is the column {self.target!r}.")
            others = [name for name in cells if name != self.target]
            dropped = [find_column("column to drop", name, others) for name in drop]
            kept = [find_column("column to keep", name, others) for name in keep]
            ungrouped = (group or "").lower() == NO_GROUPS
            named = [find_column("group column", group, others)] if group and not ungrouped else []
            time = time and find_column("time column", time, others)

            ids = find_ids(cells[[name for name in others if name not in (*named, *kept, time)]])
            entities = [] if ungrouped else named + ids.entities
            self.id_columns = tuple(n for n in others if n in (*ids.rows, *ids.entities, *named))
            self.ids = cells[list(self.id_columns)]
            # Files are often sorted by class, and then an id gives its row's label away.
            for names, what in ((ids.rows, "that only name the rows"), (entities, "of shared ids")):
                if names:
                    self.notes.append(f"Left out columns {what}: {listing(map(repr, names))}.")
            for name in ids.levels:
                cells[name] = pd.Categorical(FreeText().convert(cells[name]))
            self._fit(cells, set(others) - {*ids.rows, *entities, *dropped} | {*kept})

            self._ties = None if ungrouped else Ties(cells[entities])
            if time:  # over time an entity rightly returns, so only a named group is kept apart
                self._ties = Ties(cells[named], _times(cells[time], self._separator))

    def _read_cells(self, path: Path, target: str | int | None) -> pd.DataFrame:
        """Read the file without its empty rows and its empty columns that have no name."""
        cells = read_whole(path, [plain_name(target)] if isinstance(target, str) else USUAL_TARGETS)
        self._separator = cells.attrs.pop("separator", None)
        filled = ~cells.index.isin(blank_rows(cells) if self._separator else [])
        self.source_rows = np.flatnonzero(filled)
        if self._separator and cells.index[0] > 2:
            self.notes.append(f"The first row of data is line {cells.index[0]} of {path.name}.")
        spare = [n for n in cells if SAVED_INDEX.fullmatch(n) and Cells(cells[n]).texts.empty]
        return cells[filled].drop(columns=spare)

    def _fit(self, cells: pd.DataFrame, features: set[str]) -> None:
        # Models depend a little on the order of columns; scores should not depend on the file's.
        names = sorted(features, key=lambda name: (plain_name(name), name))
        columns = [cells[name] for name in (*names, self.target) if name]
        fitted = fit_types(columns, self._separator)
        self.types = dict(zip(names, fitted, strict=False))
        self.notes += [note for kind in self.types.values() if (note := getattr(kind, "note", ""))]
        if self.target:
            self._labels = Labels(columns[-1], fitted[-1], self.type == "regression")
        self.frame = self.convert(cells, labelled=bool(self.target))

    @property
    def raw(self) -> RawTable:
        raw = RawTable(self.frame, self.target, notes=tuple(self.notes), type=self.type)
        return raw._replace(typed=True, ties=self._ties, source_rows=self.source_rows)

    @cached_property
    def dataset(self) -> Dataset:
        """All labelled rows, without folds."""
        return build_table(self.raw, n_folds=0)

    def read_new_rows(
        self, path: Path, chunk_rows: int = 20_000
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Yield another file's id columns, as text, and its features, a chunk at a time."""
        with naming_file(path):
            for chunk in read_chunks(path, self.plain_names):
                present = {plain_name(name): name for name in chunk}
                ids = [present[key] for key in map(plain_name, self.id_columns) if key in present]
                for start in range(0, len(chunk), chunk_rows):
                    cells = chunk.iloc[start : start + chunk_rows]
                    parts = _as_text(cells[ids]), self.convert(cells, labelled=False)
                    yield parts[0].reset_index(drop=True), parts[1].reset_index(drop=True)

    @property
    def plain_names(self) -> set[str]:
        return set(map(plain_name, [*self.types, self.target]))

    def convert(self, cells: pd.DataFrame, labelled: bool) -> pd.DataFrame:
        """Give this file's features, and its target if `labelled`, from any file's cells."""
        separator, columns = cells.attrs.get("separator", self._separator), {}
        for name, kind in self.types.items():
            if separator != self._separator and isinstance(kind, Numbers):
                # Another program wrote this file, perhaps with another decimal mark.
                kind = replace(kind, decimal_mark="." if separator == "," else None)
            columns[name] = as_feature(cells[_same_column(name, cells)], kind)
        if labelled:
            columns[self.target] = self._labels.convert(cells[_same_column(self.target, cells)])
        return pd.DataFrame(columns, index=cells.index)


def _same_column(name: str, cells: pd.DataFrame) -> str:
    try:
        return name if name in cells else find_column("column", name, cells.columns)
    except ValueError:
        raise ValueError(f"It lacks the column {name!r}, which the training rows have.") from None


def _times(column: pd.Series, separator: str | None) -> pd.Series:
    times = as_feature(column, *fit_types([column], separator))
    if times.dtype.kind == "O":  # such as 2024-01
        times = pd.to_datetime(times.astype(object), format="ISO8601", utc=True, errors="coerce")
    for row in times.index[times.isna()]:
        raise ValueError(
            f"The time column {column.name!r} needs a date or a number in every row, "
            f"but {times.index.name or 'row'} {row} has none."
        )
    return times


def _as_text(ids: pd.DataFrame) -> pd.DataFrame:
    return ids.astype(object).map(spell, na_action="ignore").fillna("").astype(object)
