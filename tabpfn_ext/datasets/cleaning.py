"""From a frame as its source gave it to a Dataset."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from tabpfn_ext.datasets import folds
from tabpfn_ext.datasets.dataset import Dataset, content_digest
from tabpfn_ext.datasets.features import as_category, as_feature
from tabpfn_ext.datasets.target_column import class_notes, clean_labels, in_numeric_order
from tabpfn_ext.tables.typer import choose_types
from tabpfn_ext.tables.words import is_category


class RawTable(NamedTuple):
    """A table as its source gives it, with the source's own folds if it has any."""

    frame: pd.DataFrame
    target: str
    roles: np.ndarray | None = None  # as in Dataset
    notes: tuple[str, ...] = ()
    type: str | None = None  # one of TASK_TYPES; None leaves it to the target's values
    typed: bool = False  # the features have been through `as_feature`
    ties: folds.Ties | None = None
    source_rows: np.ndarray | None = None  # if these are not just 0, 1, 2...


def build_table(raw: RawTable, n_folds: int) -> Dataset:
    """Clean the table, and split it into `n_folds`, which may be 0, unless it came with folds."""
    frame, target, notes = raw.frame, raw.target, list(raw.notes)
    labelled = (frame[target].notna() & ~frame[target].isin([""])).to_numpy()
    if not labelled.all():
        notes.append(f"Dropped {(~labelled).sum():,} of {len(frame):,} rows, which have no label.")
        frame = frame[labelled]
    frame = frame.reset_index(drop=True)
    label_column = clean_labels(frame.pop(target), raw.type, notes)
    if frame.empty:
        raise ValueError(" ".join([f"It has no column besides the target {target!r}.", *notes]))
    features = frame if raw.typed else pd.DataFrame({name: _feature(frame[name]) for name in frame})
    digest = content_digest([*(column for _, column in features.items()), label_column])

    labels, classes = label_column.to_numpy(), ()
    if label_column.dtype == "category":
        labels, classes = label_column.cat.codes.to_numpy(np.int64), (*label_column.cat.categories,)
    ties = raw.ties and raw.ties.of_rows(labelled)
    groups = ties and folds.entity_groups(ties.entities, notes if n_folds else [])
    if not n_folds:
        roles = np.empty((0, len(labels)), np.int8)
    elif raw.roles is not None:
        roles = raw.roles[:, labelled]
    else:
        roles = folds.make_roles(features, labels, ties, groups, n_folds, notes)
    if classes:  # after the split, which therefore keeps the fingerprints of earlier results
        labels, classes = in_numeric_order(labels, classes)
    notes += class_notes(classes) + folds.fold_notes(roles, labels, classes)
    rows = np.arange(len(labelled)) if raw.source_rows is None else raw.source_rows
    return Dataset(features, labels, classes, roles, tuple(notes), digest, rows[labelled], groups)


def _feature(column: pd.Series) -> pd.Series:
    """A curated source's types stand: its strings are not searched for numbers or dates."""
    kind = infer_dtype(column)
    if kind in ("categorical", "boolean"):
        return as_category(column)
    if kind != "string":
        return as_feature(column, *choose_types([column]))
    return as_category(column) if is_category(column.value_counts().tolist()) else column
