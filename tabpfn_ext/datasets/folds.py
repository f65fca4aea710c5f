"""Splitting a table into folds, and saying where the folds fall short."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import KFold, StratifiedKFold

from tabpfn_ext.datasets.dataset import TEST, TRAIN, UNUSED
from tabpfn_ext.datasets.id_columns import id_codes
from tabpfn_ext.datasets.names import listing
from tabpfn_ext.tables.copies import find_copies

DEFAULT_FOLDS = 10
SPLIT_SEED = 0
MAX_GROUP_SHARE = 0.25  # a further id is not grouped by if that would tie more rows together


class Ties(NamedTuple):
    """What ties the rows of a user's table together, so that folds must respect it."""

    entities: pd.DataFrame  # columns of ids, the most binding first; equal ids share a fold
    times: pd.Series | None = None  # training rows come before test rows

    def of_rows(self, chosen: np.ndarray) -> "Ties":
        return Ties(self.entities[chosen], None if self.times is None else self.times[chosen])


def make_roles(
    features: pd.DataFrame,
    labels: np.ndarray,
    ties: Ties | None,
    groups: np.ndarray | None,
    n_folds: int,
    notes: list[str],
) -> np.ndarray:
    """Split by time, or else so that groups and copies stay together, or else plainly."""
    if ties and ties.times is not None:
        notes.append(f"Split by {ties.times.name!r}: each fold trains on earlier rows only.")
        return timed_roles(ties.times, groups, n_folds)
    if ties and (copies := find_copies(features, labels)) is not None:
        groups = _tied(groups, copies, "Copies of a row", notes)
    if groups is None:
        roles = plain_roles(labels, n_folds)
        cause = "It has few rows" if labels.dtype.kind == "f" else f"No class has {n_folds} rows"
    else:
        roles, cause = grouped_roles(groups, labels, n_folds), "It has few groups"
    if len(roles) < n_folds:
        notes.append(f"{cause}, so there are only {len(roles)} folds.")
    return roles


def plain_roles(labels: np.ndarray, n_folds: int) -> np.ndarray:
    """Return scikit-learn's shuffled folds, stratified unless the labels are floats."""
    regression = labels.dtype.kind == "f"
    n_folds = min(n_folds, max(len(labels) // 2, 2) if regression else np.bincount(labels).max())
    roles = np.full((n_folds, len(labels)), TRAIN, dtype=np.int8)
    splitter = (KFold if regression else StratifiedKFold)(
        n_folds, shuffle=True, random_state=SPLIT_SEED
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # `fold_notes` says it
        warnings.filterwarnings("ignore", "The number of unique classes")
        for fold, (_, test) in enumerate(splitter.split(labels, labels)):
            roles[fold, test] = TEST
    return roles


def entity_groups(entities: pd.DataFrame, notes: list[str]) -> np.ndarray | None:
    """Number the groups of rows that ids tie together, if there are any ids."""
    groups = None
    for name, ids in entities.items():
        groups = _tied(groups, id_codes(ids), f"Rows with the same {name!r}", notes)
    return groups


def _tied(
    groups: np.ndarray | None, codes: np.ndarray, subject: str, notes: list[str]
) -> np.ndarray:
    """Return groups that also keep rows of one code together, unless they grow too large."""
    joined = codes
    if groups is not None:
        links = sparse.coo_array(
            (np.ones(len(codes)), (groups, len(codes) + codes)), shape=(2 * len(codes),) * 2
        )
        joined = pd.factorize(connected_components(links, directed=False)[1][groups])[0]
        if np.bincount(joined).max() > max(np.bincount(groups).max(), MAX_GROUP_SHARE * len(codes)):
            notes.append(f"{subject} may be in different folds: they tie too many rows together.")
            return groups
    notes.append(f"{subject} stay in one fold ({codes.max() + 1:,} groups).")
    return joined


def grouped_roles(groups: np.ndarray, labels: np.ndarray, n_folds: int) -> np.ndarray:
    """Deal whole groups out to the folds, by their rarest class and then by size.

    scikit-learn's StratifiedGroupKFold loops over the groups, which takes minutes for a million.
    """
    sizes = np.bincount(groups)
    if (n_folds := min(n_folds, len(sizes))) < 2:
        raise ValueError("All its rows are in one group, so it cannot be split.")
    stratum = np.full(len(sizes), np.inf)
    if labels.dtype.kind != "f":
        np.minimum.at(stratum, groups, np.bincount(labels).argsort(kind="stable").argsort()[labels])
    shuffled = np.random.RandomState(SPLIT_SEED).permutation(len(sizes))
    turn = np.lexsort((shuffled, -sizes, stratum)).argsort()
    rounds, seat = np.divmod(turn, n_folds)
    fold = np.where(rounds % 2, n_folds - 1 - seat, seat)  # back and forth, to even out sizes
    return np.where(fold[groups] == np.arange(n_folds)[:, None], TEST, TRAIN).astype(np.int8)


def timed_roles(times: pd.Series, groups: np.ndarray | None, n_folds: int) -> np.ndarray:
    """Cut time into periods of about equally many rows; test on each, after all earlier ones.

    Rows of one time are never parted. An entity among a fold's test rows leaves its training rows.
    """
    earlier = times.rank(method="min").to_numpy(np.int64) - 1
    period = np.unique(earlier * (n_folds + 1) // len(times), return_inverse=True)[1]
    if not period.any():
        raise ValueError(f"Nearly all rows have the same {times.name!r}, so it cannot split them.")
    tested = np.arange(1, period.max() + 1)[:, None]
    roles = np.select([period < tested, period == tested], [TRAIN, TEST], UNUSED).astype(np.int8)
    if groups is not None:
        for fold in roles:
            fold[(fold == TRAIN) & np.isin(groups, groups[fold == TEST])] = UNUSED
    return roles


def fold_notes(roles: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> list[str]:
    """Name the classes that some folds lack, and the folds that have no AUC."""
    for fold in np.flatnonzero(~(roles == TRAIN).any(axis=1) | ~(roles == TEST).any(axis=1)):
        raise ValueError(f"Fold {fold} has no labelled training rows or no labelled test rows.")
    if not classes or not len(roles):
        return []
    in_train, in_test = (
        np.array([np.bincount(labels[fold == role], minlength=len(classes)) > 0 for fold in roles])
        for role in (TRAIN, TEST)
    )
    sizes = np.bincount(labels)
    notes = []
    for part, present in (("test", in_test), ("training", in_train)):
        lacking = np.flatnonzero(~present.all(axis=0)).tolist()
        if rare := [f"{classes[code]!r} ({sizes[code]})" for code in lacking]:
            notes.append(f"Classes with too few rows for every {part} fold: {listing(rare)}.")
    if one_class := [str(fold) for fold in np.flatnonzero(in_test.sum(axis=1) < 2)]:
        notes.append(
            f"Folds with one class among their test rows, so no AUC: {listing(one_class)}."
        )
    return notes
