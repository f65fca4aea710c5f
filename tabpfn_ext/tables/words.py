"""Words: the levels of a category, or free text."""

import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from tabpfn_ext.tables.cells import distinct, tidy
from tabpfn_ext.tables.numbers import NUMBER_KINDS

MAX_UNREPEATED_LEVELS = 40
MAX_SHARE_SEEN_ONCE = 0.2  # estimates the share of new rows whose level would be unknown
FEW_LEVELS = 10


class AllLevelsNew(UserWarning, ValueError):
    """No row has a level of the training rows.

    That is usual for new entities, as in a grouped fold. So this is a warning, which a caller who
    knows better turns into an error.
    """


class Categories:
    """Converts to the training levels: floats if they were numbers, and otherwise text.

    A level is recognised in other forms too: Paris as PARIS, 1 as "1", and 0.1 as a float32.
    """

    note = ""

    def __init__(self, levels: np.ndarray) -> None:
        self._numeric = infer_dtype(levels) in NUMBER_KINDS
        self._single = levels.dtype == np.float32
        self._levels = {level: float(level) if self._numeric else str(level) for level in levels}

    def convert(self, column: pd.Series) -> np.ndarray:
        codes, levels = self.factorize(column)
        return levels[codes]

    def factorize(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's position in an array of converted values."""
        codes, values = distinct(column)
        levels = [self.find(value) for value in values]
        if all(level is None for level in levels):
            self._check_new(column, {tidy(value) for value in values} - {""})
        for at, level in enumerate(levels):
            if level is None:
                text = tidy(values[at])
                levels[at] = np.nan if not text else self._no_level if self._numeric else text
        return codes, np.array(levels, float if self._numeric else object)

    def find(self, value: Any) -> Any:
        """Return the training level that a value stands for, or None."""
        if value in self._levels:
            return self._levels[value]
        if not (text := tidy(value)):
            return None
        rounded = self._single or isinstance(value, np.float32) or "." in text
        found = (self._level_of_form.get(form) for form in _forms(text, rounded))
        return next((level for level in found if level is not None), None)

    @cached_property
    def _level_of_form(self) -> dict[Any, Any]:
        levels: dict[Any, Any] = {}
        for level, converted in self._levels.items():
            for form in _forms(tidy(level), rounded=True):
                # A form that two levels share, as "01" and "001" do, stands for neither.
                levels[form] = None if form in levels else converted
        return levels

    @cached_property
    def _no_level(self) -> float:
        """Among numeric levels, an unknown value needs a number that is none of them."""
        return 2 * max((abs(float(level)) for level in self._levels), default=0) + 1

    def _check_new(self, column: pd.Series, new: set[str]) -> None:
        """A few new values may be chance, but many are the sign of a column that was recoded."""
        if self._levels and len(new) >= max(2, min(len(self._levels) / 2, FEW_LEVELS)):
            warnings.warn(
                f"Column {column.name!r} has none of the training rows' categories, such as "
                f"{tidy(next(iter(self._levels)))[:30]!r}. Spell them so, or drop the column.",
                AllLevelsNew,
                stacklevel=1,
            )


class FreeText:
    """Converts to tidied strings."""

    note = ""

    def convert(self, column: pd.Series) -> np.ndarray:
        codes, values = distinct(column)
        return np.array([tidy(value) or np.nan for value in values], object)[codes]


def is_category(counts: Collection[int]) -> bool:
    """Tell words that name levels from free text, by the number of rows that hold each."""
    seen_once = sum(count == 1 for count in counts)
    return len(counts) <= MAX_UNREPEATED_LEVELS or seen_once <= MAX_SHARE_SEEN_ONCE * sum(counts)


def _forms(text: str, rounded: bool) -> list[tuple[str, Any]]:
    """Return the forms by which a level is known, the most exact first."""
    loose = re.sub(r"[\s_]+", " ", text.casefold())
    forms: list[tuple[str, Any]] = [("text", text), ("loose", loose)]
    with suppress(ValueError):
        number = float({"true": "1", "false": "0"}.get(loose, loose))
        forms.append(("number", number))
        if rounded and abs(number) < 1e38:
            forms.append(("float32", float(np.float32(number))))
    return forms
