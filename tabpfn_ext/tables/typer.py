"""The column typer: what each column holds, decided once, from the training rows.

Files and DataFrames both come through here. A fitted type's `convert` gives later rows the
training rows' meaning, however they are stored.
"""

import warnings
from collections import Counter
from collections.abc import Collection
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_scalar

from tabpfn_ext.tables import numbers
from tabpfn_ext.tables.cells import GAP, ParsedType, count_texts, locate
from tabpfn_ext.tables.dates import Dates, dates_among, fit_dates
from tabpfn_ext.tables.numbers import Numbers
from tabpfn_ext.tables.words import Categories, FreeText, is_category

ColumnType: TypeAlias = Numbers | Dates | Categories | FreeText

SAMPLE_TEXTS = 1_000  # so many different cells decide a column's type
FEW_VALUES = 20


def fit_types(columns: list[pd.Series]) -> list[ColumnType]:
    """Choose each column's type, and warn of cells that do not fit it."""
    types = choose_types(columns)
    for kind in types:
        if kind.note:
            warnings.warn(kind.note, stacklevel=2)
    return types


def choose_types(columns: list[pd.Series], separator: str | None = None) -> list[ColumnType]:
    """Choose each column's type. `separator` is that of the CSV file they come from, if any."""
    types: list[ColumnType] = []
    parsed: list[tuple[ParsedType, pd.Series, Counter[str]]] = []
    marks: dict[str, int] = {}  # the decimal marks that some column shows, and how surely
    for column in columns:
        kind = _stored_type(column)
        if kind is None:
            texts = count_texts(column, SAMPLE_TEXTS)
            texts = Counter({text: n for text, n in texts.items() if not GAP.fullmatch(text)})
            kind = _written_type(column, texts)
            if isinstance(kind, ParsedType):
                parsed.append((kind, column, texts))
            if isinstance(kind, Numbers) and (mark := kind.decimal_mark):
                marks[mark] = max(marks.get(mark, 0), numbers.mark_evidence(mark, texts))
        types.append(kind)
    for each, column, texts in parsed:
        if isinstance(each, Numbers) and not each.decimal_mark:
            each.decimal_mark = numbers.settle_mark(column, texts, separator or ",", marks)
        _learn_strays(each, column, texts)
    return types


def _stored_type(column: pd.Series) -> ColumnType | None:
    """Return the type that the column's storage declares, if it does."""
    kind = infer_dtype(column)
    if kind == "complex":
        raise ValueError(f"Complex data not supported: column {column.name!r}.")
    if kind == "categorical":
        return Categories(np.asarray(column.dtype.categories))
    if kind in numbers.DURATION_KINDS:
        return Numbers(numbers.TIME)
    if kind in numbers.NUMBER_KINDS:
        return Numbers(largest=np.fmax.reduce(np.abs(Numbers().convert(column)), initial=0))
    if column.dtype.kind == "M":
        return Dates(zoned=column.dt.tz is not None if kind != "date" else False)
    if kind.startswith("mixed") and not all(map(is_scalar, column)):
        return FreeText()
    return None


def _written_type(column: pd.Series, texts: Counter[str]) -> ColumnType:
    """Choose a type by a sample of the cells that are not gaps."""
    guess = numbers.guess_numbers(texts)
    as_numbers = [text for text in texts if guess.read(text) is not None]
    as_dates = dates_among(texts)
    if len(as_dates) > len(as_numbers) and _are_nearly_all(as_dates, texts):
        return fit_dates(column, as_dates)
    if _are_nearly_all(as_numbers, texts):
        one_length = len(set(map(len, texts))) == 1
        guess.codes = all(map(str.isdecimal, texts)) and (one_length or is_category(texts.values()))
        return guess
    counts = count_texts(column)
    words = Categories(np.array([*counts], object)) if is_category(counts.values()) else FreeText()
    fitting = set(as_dates if len(as_dates) > len(as_numbers) else as_numbers)
    others = [text for text in texts if text not in fitting]
    n_alike = len(fitting)
    if isinstance(words, FreeText):  # cells full of digits may have a form that we do not know
        n_alike += sum(3 * sum(map(str.isdecimal, text)) >= len(text) for text in others)
    if 2 * n_alike >= len(texts) > FEW_VALUES:
        where = locate(column, others)
        words.note = f"Read as text, since many cells are no numbers or dates: {where}."
    return words


def _are_nearly_all(fitting: Collection[str], texts: Counter[str]) -> bool:
    """Tell whether the other cells are strays, and no levels such as "5more" beside 2, 3 and 4.

    They are if they are few among the different cells, or among the rows. One number alone, in
    however many rows, may be a placeholder among words.
    """
    if len(fitting) == len(texts) or len(fitting) > 0.8 * len(texts):
        return True
    return len(fitting) > 1 and sum(texts[text] for text in fitting) >= 0.95 * texts.total()


def _learn_strays(kind: ParsedType, column: pd.Series, texts: Counter[str]) -> None:
    """Find the strays in the whole column, and say how many rows hold one."""
    if not (strays := kind.parse(column)[1]):
        return
    kind.strays = frozenset(strays)
    if not _are_nearly_all(texts.keys() - kind.strays, texts):  # they only looked like dates
        raise kind.stray_error(column, strays)
    counts = count_texts(column)
    kind.note = (
        f"{locate(column, strays)}, which is not {kind.noun} like the others. Such cells count "
        f"as missing: {sum(counts[text] for text in strays):,} of {len(column):,}."
    )
