"""A column as the models take it, and how text and many levels become several."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.extmath import randomized_svd

COMPONENTS = 8  # the columns that stand for a text, or for one of many levels
MAX_LEVELS_AS_CODES = 40
MOST_TEXTS = 3_000  # distinct ones, from which the components are found


class Column(NamedTuple):
    """Floats, or for categories also text; NaN is a missing value in both."""

    values: np.ndarray
    nominal: bool = False

    def varies(self) -> bool:
        return len(pd.unique(self.values)) > 1

    def categories(self) -> pd.Index:
        return pd.Index(np.unique(self.values[~pd.isna(self.values)]), dtype=self.values.dtype)

    def codes(self, categories: pd.Index, unknown: float) -> np.ndarray:
        """Each value's position among `categories`, as floats; missing values stay NaN."""
        codes = categories.get_indexer(pd.Index(self.values, dtype=self.values.dtype))
        return np.where(codes >= 0, codes, np.where(pd.isna(self.values), np.nan, unknown))


def has_many_levels(values: np.ndarray) -> bool:
    repeating = np.bincount(pd.factorize(values)[0] + 1)[1:] > 1
    return int(repeating.sum()) > MAX_LEVELS_AS_CODES


class LevelVectors:
    """A category of many levels, and beside it a fixed random vector for each level.

    Dozens of levels that crowd one axis as codes are hard to tell apart; vectors spread them out.
    """

    def __init__(self, values: np.ndarray) -> None:
        self._levels = Column(values).categories()
        vectors = np.random.RandomState(0).normal(size=(len(self._levels), COMPONENTS))
        self._vectors = np.vstack([vectors, np.zeros(COMPONENTS)])  # last: unknown or missing

    def __call__(self, values: np.ndarray) -> list[Column]:
        category = Column(values, nominal=True)
        codes = np.nan_to_num(category.codes(self._levels, unknown=-1), nan=-1).astype(int)
        return [category, *map(Column, self._vectors[codes].T)]


class TextComponents:
    """The leading components of the texts' character n-grams."""

    def __init__(self, texts: np.ndarray) -> None:
        counts = pd.Series(texts, dtype=object).value_counts()[:MOST_TEXTS]
        self._ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4))
        with config_context(transform_output="default"):  # it passes on sparse matrices
            ngrams = self._ngrams.fit_transform(counts.index)
        as_in_the_rows = ngrams.multiply(np.sqrt(counts.to_numpy())[:, None]).tocsr()
        self._axes = randomized_svd(as_in_the_rows, COMPONENTS, n_iter=3, random_state=0)[2].T
        self._known = dict(zip(counts.index, ngrams @ self._axes, strict=True))

    def __call__(self, texts: np.ndarray) -> list[Column]:
        codes, distinct = pd.factorize(texts)
        found = {}
        if new := [text for text in distinct if text not in self._known]:
            with config_context(transform_output="default"):
                found = dict(zip(new, self._ngrams.transform(new) @ self._axes, strict=True))
        components = [found[text] if text in found else self._known[text] for text in distinct]
        missing = np.full(self._axes.shape[1], np.nan)  # last, for the code -1
        return list(map(Column, np.array([*components, missing])[codes].T))


class SpelledLevels(TextComponents):
    """A category of many levels, and beside it the components of their names.

    So a rare job title borrows from those that are spelled like it.
    """

    def __call__(self, texts: np.ndarray) -> list[Column]:
        return [Column(texts, nominal=True), *super().__call__(texts)]
