"""Columns that identify something, and so could give a test row's label away."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from tabpfn_ext.datasets.names import plain_name, same_column
from tabpfn_ext.tables.cells import count_texts
from tabpfn_ext.tables.copies import find_copies
from tabpfn_ext.tables.numbers import CURRENCY
from tabpfn_ext.tables.typer import SAMPLE_TEXTS, Categories, FreeText

UNNAMED = re.compile(r"(?i)unnamed: [\d.]+|__index_level_\d+__")
ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|id[ _.-].*)|.*[a-z]I[dD]|id[A-Z].*")
PERSON_NAME = re.compile(
    r"(customer|cust|client|user|patient|subject|participant|person|member|student|employee"
    r"|account|household|speaker)(?P<id>id|no|nr|num|number|code|key|ref)?(name)?"
)
MEASURE_NAME = re.compile(
    r"(?i)(?<![a-z])(year|date|month|week|day|hour|time|timestamp|age|price|amount)s?(?![a-z])"
)
YEAR_OR_DATE = re.compile(r"\D*(1[7-9]|20)\d\d((0[1-9]|1[0-2])([0-3]\d)?)?(\.0)?")
COUNTED = re.compile(rf"(?!{CURRENCY})(\D*)(\d{{1,18}})(?:\.0)?")
NO_ID = re.compile(r"-?\d+[.,]\d*[1-9]|(\S+ ){3}.*")  # a measurement or a sentence
FEW_IDS = 20  # so few ids, of shops or products say, are a category


class IdColumns(NamedTuple):
    rows: list[str]  # they only name or number the rows
    entities: list[str]  # several rows share each id; those with the most ids come first
    levels: list[str]  # named like ids, but with few values
    remarks: list[str]  # they have no name, and few cells or none


def find_ids(cells: pd.DataFrame, target: str) -> IdColumns:
    """Sort out the columns that identify something. Their cells are as the file has them."""
    found = IdColumns([], [], [], [])
    for name, column in cells.drop(columns=target, errors="ignore").items():
        person = PERSON_NAME.fullmatch(plain_name(name))
        if UNNAMED.fullmatch(name):
            counts = count_texts(column)
            saved_index = len(counts) > FEW_IDS and all(map(str.isdecimal, counts))
            if 10 * counts.total() <= len(column) or counts.total() == 1:
                found.remarks.append(name)
            elif saved_index or len(counts) == counts.total():
                found.rows.append(name)
        elif (person or ID_NAME.fullmatch(name)) and (counts := _id_counts(column)):
            # "subject" may be a school's, but a "patient_id" is a patient's however few there are.
            few = FEW_IDS if not person else 2 if person["id"] else 9
            if len(counts) == counts.total():
                found.rows.append(name)
            elif len(counts) > min(few, counts.total() / 2):
                found.entities.append(name)
            else:
                found.levels.append(name)
        elif _numbers_the_rows(column, cells.get(target)):
            found.rows.append(name)
    found.entities.sort(key=lambda name: -cells[name].nunique())
    return found


def _id_counts(column: pd.Series) -> Counter[str]:
    sample = count_texts(column, SAMPLE_TEXTS)
    is_id = 2 * sum(bool(NO_ID.fullmatch(text)) for text in sample) <= len(sample)
    return count_texts(column) if is_id else Counter()


def _numbers_the_rows(column: pd.Series, labels: pd.Series | None) -> bool:
    """Tell whether the column counts, as 7, 8, 9 or A07, A09, A10 do, in whatever order.

    Whole numbers that were measured or drawn repeat about half as often as they lie next to each
    other. A counter's values lie next to each other and hardly ever repeat.
    """
    if column.dtype == "category" or MEASURE_NAME.search(str(column.name)):
        return False
    for part in (column.iloc[:100], column):  # most columns fail on the first rows
        counts = count_texts(part)
        if len(counts) < 0.9 * len(part) or not all(map(COUNTED.fullmatch, counts)):
            return False
    prefixes, numbers = zip(*(COUNTED.findall(text)[0] for text in counts), strict=True)
    steps = np.diff(np.unique(np.array(numbers, np.int64)))
    if len(set(prefixes)) > 1 or not len(steps) or all(map(YEAR_OR_DATE.fullmatch, counts)):
        return False
    # In larger steps it is an amount, such as a dose, unless the rows are sorted by class.
    step = np.gcd.reduce(steps)
    if step > 1 and (labels is None or np.diff(pd.factorize(labels)[0]).astype(bool).mean() > 0.1):
        return False
    repeats, neighbours = counts.total() - len(steps) - 1, np.count_nonzero(steps == step)
    return bool(stats.binom.cdf(repeats, repeats + neighbours, 1 / 3) < 1e-3)


def id_codes(column: pd.Series) -> np.ndarray:
    """Number the ids from 0. A row with no id is a group of its own."""
    codes = pd.factorize(FreeText().convert(column))[0]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def share_ids(ids: pd.Series, new_rows: pd.DataFrame | None) -> bool:
    """Tell whether most of the new rows have one of these ids."""
    if new_rows is None or not (name := same_column(str(ids.name), new_rows)):
        return False
    known = Categories(np.array([*count_texts(ids)], object))
    new = count_texts(new_rows[name])
    return 2 * sum(n for text, n in new.items() if known.find(text)) >= len(new_rows)


def find_unnamed_entity(table: pd.DataFrame, target: str, ordered: bool) -> str | None:
    """Return a column that acts as an entity's id without being named like one.

    Its many groups each have one label, far beyond chance, while groups with neighbouring values
    agree little more than any two. A measurement that settles the label does so smoothly.
    The labels are `ordered` if they are a quantity.
    """
    features = table[table[target].notna()]
    labels = pd.factorize(features.pop(target), sort=True)[0]
    if (copies := find_copies(features, labels)) is not None:
        originals = np.unique(copies, return_index=True)[1]
        features, labels = features.iloc[originals], labels[originals]
    chance = float(np.sum((np.bincount(labels) / max(len(labels), 1)) ** 2))
    found: dict[str, int] = {}
    for name, column in features.items():
        codes, values = pd.factorize(column, sort=True)
        codes, known = codes[codes >= 0], labels[codes >= 0]
        if not FEW_IDS < len(values) < len(codes):
            continue
        if column.dtype == np.float64 and (values % 1).any() and np.median(np.bincount(codes)) < 2:
            continue  # a measurement, which some rows happen to share
        label_of = np.zeros(len(values), labels.dtype)
        label_of[codes] = known
        repeats = len(codes) - len(values)
        agreeing = np.count_nonzero(label_of[codes] == known) - len(values)
        settles_label = agreeing / repeats > 1 - (1 - chance) / 5
        beyond_chance = settles_label and stats.binom.sf(agreeing - 1, repeats, chance) < 1e-6
        if beyond_chance and not _is_smooth(label_of, chance, ordered):
            found[name] = len(values)
    return max(found, key=found.__getitem__, default=None)


def _is_smooth(labels: np.ndarray, chance: float, ordered: bool) -> bool:
    """Tell whether labels that follow each other differ less than half as much as any two do."""
    if ordered:
        ranks = stats.rankdata(labels)
        # Between two random ranks, the mean squared difference is twice their variance.
        return bool(np.square(np.diff(ranks)).mean() < ranks.var())
    return bool(np.mean(labels[1:] == labels[:-1]) > (1 + chance) / 2)
