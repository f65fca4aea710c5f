"""The target: which column it is, and whether it holds classes or a quantity."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from tabpfn_ext.datasets.features import as_category, as_feature
from tabpfn_ext.datasets.limits import MAX_CLASSES
from tabpfn_ext.datasets.names import find_column, listing, plain_name
from tabpfn_ext.tables.cells import NOT_AVAILABLE, count_texts
from tabpfn_ext.tables.numbers import read_number
from tabpfn_ext.tables.typer import FEW_VALUES, ColumnType, FreeText, Numbers

USUAL_TARGETS = ("target", "class", "label")
FEW_CODES = 10


def find_target(names: list[str], target: str | int | None, default: str) -> str:
    """Return the column that `target` names or numbers, or else the one with a usual name.

    Failing that, `default` decides: "last" as in AMLB, "none" for no target, or "error".
    """
    if isinstance(target, int) and -len(names) <= target < len(names):
        return names[target]
    if target is not None:
        return find_column("target column", str(target), names)
    usual = [name for name in names if plain_name(name) in USUAL_TARGETS]
    if len(usual) == 1:
        return usual[0]
    if default == "last":
        return next((name for name in usual if plain_name(name) != "label"), names[-1])
    if default == "none":
        return ""
    raise ValueError(f"Name the column to predict with --target: {listing(usual or names)}.")


class LabelReader:
    """Converts a file's labels to numbers, or to text where numbers would lose something.

    `numeric` holds the file's columns of numbers. What marks a gap among them, such as NA, does so
    among the labels too.
    """

    def __init__(
        self, column: pd.Series, kind: ColumnType, type: str | None, numeric: list[pd.Series]
    ) -> None:
        texts = count_texts(column) if infer_dtype(column) == "string" else {}
        self._gaps = {
            text
            for text in filter(NOT_AVAILABLE.fullmatch, texts)
            if isinstance(kind, Numbers) or any(text in set(other) for other in numeric)
        }
        self.numbers = None
        names = texts.keys() - self._gaps
        if isinstance(kind, Numbers) and (
            type == "regression" or not _are_names(names, kind, type)
        ):
            self.numbers = replace(kind, codes=False)

    def convert(self, column: pd.Series) -> pd.Series:
        if self.numbers and infer_dtype(column) != "boolean":
            return as_feature(column, self.numbers)
        if infer_dtype(column) != "string":
            return column
        names = as_feature(column, FreeText())
        names = names.mask(names.isin(self._gaps))
        booleans = all(name.lower() in ("true", "false") for name in names.dropna().unique())
        return names.map(str.capitalize, na_action="ignore") if booleans else names


def _are_names(texts: Collection[str], kind: Numbers, type: str | None) -> bool:
    """Tell whether labels would lose by being read as numbers, as "none" or "1.10" would."""
    if kind.unit and (type or len(texts) == 2):
        return True
    if len(texts) > FEW_VALUES:
        return False
    spellings = {re.sub(r"\.0+$", "", text) for text in texts}
    values = {None if text.isalpha() else kind.read(text) for text in spellings}
    return None in values or len(values) < len(spellings)


def guess_type(labels: pd.Series, unit: str, notes: list[str]) -> str:
    """Tell a quantity from classes by the labels' values, never by how often they occur."""
    if not is_numeric_dtype(labels) or infer_dtype(labels) == "boolean":
        return "classification"
    values = labels.dropna().unique().astype(np.float64)
    codes = (values % 1 == 0).all() and (len(values) <= FEW_CODES or np.ptp(values) <= FEW_VALUES)
    type, other = "regression", "classification"
    if len(values) <= 2 or (codes and not unit):
        type, other = other, type
    notes.append(
        f"The target {labels.name!r} holds {len(values):,} different numbers, so this is {type}. "
        f"If that is wrong, use --type {other}."
    )
    return type


def clean_labels(column: pd.Series, type: str | None, notes: list[str]) -> pd.Series:
    """Return floats for regression, and otherwise a category."""
    subject, n_values = f"The target {column.name!r}", column.nunique()
    if n_values < 2:
        raise ValueError(f"{subject} needs at least two classes or values, but has {n_values}.")
    if (type := type or guess_type(column, "", notes)) == "regression":
        return as_feature(column, Numbers())
    advice = "If it is a quantity, use --type regression."
    if n_values == len(column):
        raise ValueError(f"{subject} differs in every row, so it holds no classes. {advice}")
    if n_values > (limit := 2 if type == "binary" else MAX_CLASSES):
        raise ValueError(f"{subject} has {n_values:,} classes; the {type} limit is {limit:,}.")
    return as_category(column)


def in_numeric_order(labels: np.ndarray, classes: Sequence[str]) -> tuple[np.ndarray, tuple]:
    """Renumber classes that are all numbers, so that 2 comes before 10."""
    numbers = [read_number(name, ".") for name in classes]
    order = np.argsort([n[0] if n and all(numbers) else 0 for n in numbers], kind="stable")
    return order.argsort()[labels], tuple(classes[code] for code in order)


def class_notes(classes: Sequence[str]) -> list[str]:
    """Point out classes that may be slips; merging them could as well destroy real ones."""
    alike = defaultdict(list)
    for name in classes:
        alike[unicodedata.normalize("NFKC", name).casefold().strip(" .")].append(repr(name))
    notes = [
        f"Kept as separate classes, though spelt alike: {listing(names)}."
        for names in alike.values()
        if len(names) > 1
    ]
    if gaps := [repr(name) for name in classes if NOT_AVAILABLE.fullmatch(name)]:
        notes.append(f"{listing(gaps)} counts as a class; an empty cell means no label.")
    return notes
