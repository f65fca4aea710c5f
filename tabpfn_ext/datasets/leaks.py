"""Finding what would give a test row's label away: row numbers, shared ids and copied rows."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components

from tabpfn_ext.datasets.names import plain_name
from tabpfn_ext.tables.cells import Cells, matches

SAVED_INDEX = re.compile(r"(?i)unnamed: [\d.]+|__index_level_\d+__")
ROW_NAME = re.compile(r"index|level0|row(names?|num|number|no)?")
ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|id[ _.-].*)|.*[a-z]I[dD]")
ENTITY_NAME = re.compile(
    r"(customer|cust|client|user|patient|subject|participant|person|member|student|employee"
    r"|account|household|speaker)(id|no|nr|number|code|key|ref|name)?|(device|session)id"
)
SAMPLE_ROWS = 1_000
NEARLY_ALL = 0.9
MIN_GROUPS = 10  # fewer cannot fill the folds
FEW_GROUPS, LARGE_GROUP = 20, 10  # so few ids, with so many rows each, are a category


class IdColumns(NamedTuple):
    rows: list[str]  # they only name or number the rows
    entities: list[str]  # several rows share each id; those with the most ids come first
    levels: list[str]  # named like ids, but with a few large groups


def find_ids(cells: pd.DataFrame) -> IdColumns:
    """Sort out the columns that identify something. Their cells are as the file has them."""
    found = IdColumns([], [], [])
    for name, column in cells.items():
        is_id = bool(ID_NAME.fullmatch(name))
        if not (is_id or ENTITY_NAME.fullmatch(plain_name(name)) or _is_index_name(name)):
            if _numbers_the_rows(column):
                found.rows.append(name)
            continue
        parsed = Cells(column)
        n_ids, n_rows = len(parsed.texts), parsed.counts(parsed.texts).sum()
        if not n_ids or matches(parsed.texts, r"-?\d+[.,]\d*[1-9]|(\S+ ){3}.*").mean() > 0.5:
            continue  # a measurement or a sentence, whatever its name
        saved_index = SAVED_INDEX.fullmatch(name) and matches(parsed.texts, r"\d+").all()
        if n_ids == n_rows or (saved_index and n_ids > FEW_GROUPS):
            found.rows.append(name)
        elif _is_index_name(name):
            if _numbers_the_rows(column):
                found.rows.append(name)
        elif n_ids >= MIN_GROUPS and (n_ids > FEW_GROUPS or n_rows < LARGE_GROUP * n_ids):
            found.entities.append(name)
        elif is_id:
            found.levels.append(name)
    found.entities.sort(key=lambda name: -cells[name].nunique())
    return found


def _is_index_name(name: str) -> bool:
    return bool(SAVED_INDEX.fullmatch(name) or ROW_NAME.fullmatch(plain_name(name)))


def _numbers_the_rows(column: pd.Series) -> bool:
    """Tell whether the column counts, as 7, 8, 9 or A07, A09, A10 do, in whatever order.

    Whole numbers that were measured or drawn repeat about half as often as they lie next to each
    other. A counter's values lie next to each other and hardly ever repeat.
    """
    if infer_dtype(column) == "categorical":
        return False
    for part in (column.iloc[:SAMPLE_ROWS], column):  # most columns fail on the first rows
        cells = Cells(part)
        texts = cells.texts
        if len(texts) < NEARLY_ALL * len(part) or not matches(texts, r"\D*\d{1,18}(\.0)?").all():
            return False
    parts = texts.str.extract(r"(?P<prefix>\D*)(?P<number>\d+)")
    steps = np.diff(np.unique(parts["number"].astype(np.int64)))
    if parts["prefix"].nunique() > 1 or not len(steps):
        return False
    repeats = cells.counts(texts).sum() - len(steps) - 1
    neighbours = np.count_nonzero(steps == np.gcd.reduce(steps))
    return bool(stats.binom.cdf(repeats, repeats + neighbours, 1 / 3) < 1e-3)


def id_codes(column: pd.Series) -> np.ndarray:
    """Number the ids from 0. A row with no id is a group of its own."""
    cells = Cells(column)
    codes = cells.per_row(pd.Series(pd.factorize(cells.texts)[0], cells.texts.index, float))
    return pd.factorize(np.where(np.isnan(codes), -1 - np.arange(len(codes)), codes))[0]


def join_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the groups in which rows stay together that share either grouping's number."""
    size = first.max() + second.max() + 2
    links = sparse.coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (size, size))
    return pd.factorize(connected_components(links, directed=False)[1][first])[0]


def find_copies(features: pd.DataFrame) -> np.ndarray | None:
    """Give equal rows one number; return None if there are none, or no more than chance makes.

    In a coarse table equal rows are natural, and so are rows that differ in just one column.
    Those tell how many equal rows to expect, even where columns depend on each other.
    """
    hashes = pd.util.hash_pandas_object(features, index=False)
    if hashes.is_unique:
        return None
    equal_pairs, all_pairs = _equal_pairs(hashes.to_numpy()), len(hashes) * (len(hashes) - 1) / 2
    if len(hashes) > LARGE_GROUP * hashes.nunique():
        return None
    cells = [
        pd.util.hash_array(pd.factorize(column)[0] * features.shape[1] + at)
        for at, (_, column) in enumerate(features.items())
    ]
    rows = sum(cells)  # taking a cell's hash out again leaves a hash of the other columns
    chances = [_equal_pairs(cell) / all_pairs for cell in cells]
    expected = [all_pairs * np.prod(chances)] + [
        (_equal_pairs(rows - cell) - equal_pairs) * chance / (1 - chance)
        for cell, chance in zip(cells, chances, strict=True)
        if chance < 1
    ]
    return pd.factorize(hashes)[0] if equal_pairs > 10 * max(expected) else None


def _equal_pairs(values: np.ndarray) -> float:
    counts = np.bincount(pd.factorize(values)[0]).astype(float)
    return float(counts @ (counts - 1) / 2)


def find_unnamed_entity(features: pd.DataFrame, labels: np.ndarray) -> str | None:
    """Return a column that acts as an entity's id without being named like one.

    Its many small groups each have one label, far beyond chance, while groups with neighbouring
    values agree no more than any two. A real feature that settles the label does so smoothly.
    """
    chance = float(np.sum((np.unique(labels, return_counts=True)[1] / len(labels)) ** 2))
    found: dict[str, int] = {}
    for name, column in features.items():
        codes, values = pd.factorize(column, sort=True)
        known = codes >= 0
        if not max(FEW_GROUPS, known.sum() / LARGE_GROUP - 1) < len(values) < known.sum():
            continue
        label_of = np.zeros(len(values), labels.dtype)
        label_of[codes[known]] = labels[known]
        repeats = known.sum() - len(values)
        agreeing = np.count_nonzero(label_of[codes[known]] == labels[known]) - len(values)
        beyond_chance = stats.binom.sf(agreeing - 1, repeats, chance) < 1e-6
        settles_label = beyond_chance and agreeing / repeats > 1 - (1 - chance) / 5
        if settles_label and not _is_smooth(label_of, chance):
            found[name] = len(values)
    return max(found, key=found.__getitem__, default=None)


def _is_smooth(labels: np.ndarray, chance: float) -> bool:
    """Tell whether labels that follow each other differ less than half as much as any two do."""
    if labels.dtype.kind == "f":
        ranks = stats.rankdata(labels)
        # Between two random ranks, the mean squared difference is twice their variance.
        return bool(np.square(np.diff(ranks)).mean() < ranks.var())
    return bool(np.mean(labels[1:] == labels[:-1]) > (1 + chance) / 2)
