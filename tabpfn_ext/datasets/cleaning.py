"""From a frame as its source gave it to a Dataset."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from tabpfn_ext.datasets import folds
from tabpfn_ext.datasets.dataset import Dataset, content_digest
from tabpfn_ext.datasets.leaks import id_codes
from tabpfn_ext.datasets.limits import MAX_CLASSES
from tabpfn_ext.datasets.names import listing
from tabpfn_ext.tables.cells import spell
from tabpfn_ext.tables.typer import Categories, ColumnType, Numbers, fit_types, is_category

MAX_NUMERIC_CLASSES = 20  # with more, whole numbers are classes only if each is common
COMMON_CLASS_ROWS = 10


class RawTable(NamedTuple):
    """A table as its source gives it, with the source's own folds if it has any."""

    frame: pd.DataFrame
    target: str
    splits: folds.Splits | None = None
    notes: tuple[str, ...] = ()
    type: str | None = None  # the source's own word on the kind of task
    typed: bool = False  # the features have been through `as_feature`
    ties: folds.Ties | None = None
    source_rows: np.ndarray | None = None  # if these are not just 0, 1, 2...


def build_table(raw: RawTable, n_folds: int, type: str | None = None) -> Dataset:
    """Clean the table, and split it into `n_folds`, which may be 0, unless it came with folds."""
    frame, target, notes = raw.frame, raw.target, list(raw.notes)
    labelled = (frame[target].notna() & ~frame[target].isin([""])).to_numpy()
    if not labelled.all():
        notes.append(f"Dropped {(~labelled).sum():,} of {len(frame):,} rows, which have no label.")
        frame = frame[labelled]
    frame = frame.reset_index(drop=True)
    label_column = _labels(frame[target], type or raw.type, notes)
    columns = {n: _feature(column, raw.typed) for n, column in frame.items() if n != target}
    if not columns:
        raise ValueError(" ".join([f"It has no column besides the target {target!r}.", *notes]))
    features = pd.DataFrame(columns)

    if is_numeric_dtype(label_column):
        labels, classes = label_column.to_numpy(), ()
    else:
        labels = label_column.cat.codes.to_numpy(np.int64)
        classes = tuple(label_column.cat.categories)
    notes += _class_notes(classes)
    roles, groups = np.empty((0, len(labels)), np.int8), None
    if n_folds:
        roles, groups = _roles(raw, labelled, features, labels, n_folds, notes)
        notes += folds.fold_notes(roles, labels, classes)
    digest = content_digest([*columns.values(), label_column])
    rows = np.arange(len(labelled)) if raw.source_rows is None else raw.source_rows
    return Dataset(features, labels, classes, roles, tuple(notes), digest, rows[labelled], groups)


def as_feature(column: pd.Series, kind: ColumnType) -> pd.Series:
    """Convert a column to float64, a category of sorted strings, a date or free text."""
    values = kind.convert(column)
    feature = pd.Series(values, column.index, values.dtype, column.name)
    if values.dtype == np.float64 and np.isinf(values).any():
        raise ValueError(f"Column {column.name!r} holds an infinite value; empty that cell.")
    return _nominal(feature) if isinstance(kind, Categories) else feature


def _roles(
    raw: RawTable,
    labelled: np.ndarray,
    features: pd.DataFrame,
    labels: np.ndarray,
    n_folds: int,
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray | None]:
    if raw.splits is not None:
        return folds.given_roles(raw.splits, len(labelled))[:, labelled], None
    entities = groups = None
    if raw.ties and raw.ties.times is not None:
        roles = folds.timed_roles(raw.ties.times[labelled], raw.ties.entities[labelled], n_folds)
        notes.append(
            f"Split by {raw.ties.times.name!r}: each fold is tested on what follows its past."
        )
        named = [id_codes(ids[labelled]) for _, ids in raw.ties.entities.items()]
        return roles, named[0] if named else None
    if raw.ties:
        entities, groups, remarks = folds.find_groups(features, labels, raw.ties.entities[labelled])
        notes += remarks
    if groups is None:
        roles = folds.plain_roles(labels, n_folds)
        cause = "It has few rows" if labels.dtype.kind == "f" else f"No class has {n_folds} rows"
    else:
        roles, cause = folds.grouped_roles(groups, labels, n_folds), "It has few groups"
    if len(roles) < n_folds:
        notes.append(f"{cause}, so there are only {len(roles)} folds.")
    return roles, entities


def _labels(column: pd.Series, type: str | None, notes: list[str]) -> pd.Series:
    """Return floats for regression, and otherwise a category."""
    subject, n_values = f"The target {column.name!r}", column.nunique()
    if n_values < 2:
        raise ValueError(f"{subject} needs at least two classes or values, but has {n_values}.")
    if type is None and is_continuous(column):
        notes.append(
            f"{subject} holds {n_values:,} different numbers, so this is regression. "
            "If they are classes, set the type to classification."
        )
        type = "regression"
    if type == "regression":
        return as_feature(column, Numbers())
    if n_values == len(column):
        raise ValueError(f"{subject} differs in every row, so it holds no classes.")
    if n_values > (limit := 2 if type == "binary" else MAX_CLASSES):
        raise ValueError(
            f"{subject} has {n_values:,} classes; the {type or 'class'} limit is {limit:,}."
        )
    return _nominal(column)


def _class_notes(classes: Sequence[str]) -> list[str]:
    """Point out classes that may be slips; merging them could as well destroy real ones."""
    alike = defaultdict(list)
    for name in classes:
        alike[unicodedata.normalize("NFKC", name).casefold().strip(" .")].append(repr(name))
    notes = [
        f"Kept as separate classes, though spelt alike: {listing(names)}."
        for names in alike.values()
        if len(names) > 1
    ]
    if blanks := [name for key in ("na", "n/a", "nan", "null") for name in alike.get(key, ())]:
        notes.append(f"{listing(blanks)} counts as a class; only an empty cell means no label.")
    return notes


def is_continuous(column: pd.Series) -> bool:
    """Tell a quantity from classes that are written as numbers."""
    if not is_numeric_dtype(column) or (n_values := column.nunique()) == 2:
        return False
    if (column.dropna() % 1 != 0).any():
        return True
    return n_values > MAX_NUMERIC_CLASSES and column.value_counts().min() < COMMON_CLASS_ROWS


def _feature(column: pd.Series, typed: bool) -> pd.Series:
    """A curated source's types stand: its strings are not searched for numbers or dates."""
    kind = infer_dtype(column)
    if kind in ("categorical", "boolean"):
        return _nominal(column)
    if typed:
        return column
    if kind != "string":
        return as_feature(column, *fit_types([column]))
    return _nominal(column) if is_category(column.value_counts().to_numpy()) else column


def _nominal(column: pd.Series) -> pd.Series:
    """Return categories that are the values present, as strings, in sorted order."""
    codes, values = pd.factorize(column)
    texts = [spell(value) for value in values]
    categories = pd.Index(sorted(set(texts)))
    codes = np.append(categories.get_indexer(texts), -1)[codes]  # -1, missing, stays last
    return pd.Series(pd.Categorical.from_codes(codes, categories), column.index, name=column.name)
