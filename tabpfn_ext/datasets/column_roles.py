"""What each column of a user's table is for, by the options and by what it holds."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from tabpfn_ext.datasets.id_columns import find_ids, share_ids
from tabpfn_ext.datasets.names import find_column, listing
from tabpfn_ext.datasets.tasks import TableOptions


class ColumnRoles(NamedTuple):
    features: set[str]
    nominal: set[str]  # ids among the features: categories, though they may be digits
    ids: list[str]  # they name rows or entities, and go with the predictions
    entities: list[str]  # rows that share one of these ids must not be on both sides of a split
    time: str | None


def assign_roles(
    cells: pd.DataFrame,
    target: str,
    options: TableOptions,
    new_rows: pd.DataFrame | None,
    notes: list[str],
) -> ColumnRoles:
    """Leave ids out, unless they are to be kept or the `new_rows` to predict share them."""
    others = [name for name in cells if name != target]

    def columns(kind: str, names: Iterable[str | None]) -> list[str]:
        return [find_column(kind, name, others) for name in names if name]

    features = set(others) - set(columns("column to drop", options.drop))
    kept = columns("column to keep", options.keep)
    group = [] if options.ungrouped else columns("group column", [options.group])
    time = columns("time column", [options.time])
    found = find_ids(cells.drop(columns=group + time), target)

    entities = [] if options.ungrouped else group + [n for n in found.entities if n not in kept]
    if shared := [n for n in entities if n in features and share_ids(cells[n], new_rows)]:
        notes.append(f"Kept ids that the new rows share: {listing(map(repr, shared))}.")
        entities = [name for name in entities if name not in shared]
    # Files are often sorted by class, and then an id gives its row's label away.
    for what, names in {
        "that only name the rows": found.rows,
        "of shared ids": entities,
        "that have no name and few cells": found.remarks,
    }.items():
        if left_out := [name for name in names if name in features and name not in kept]:
            features -= set(left_out)
            listed = listing(map(repr, left_out))
            notes.append(f"Left out columns {what}: {listed}. --keep restores a column.")
    return ColumnRoles(
        features,
        nominal=features & {*found.entities, *found.levels, *group},
        ids=[name for name in others if name in (*found.rows, *found.entities, *group)],
        # Over time an entity rightly returns, so then only a named group is kept apart.
        entities=[name for name in entities if name in group or not time],
        time=time[0] if time else None,
    )
