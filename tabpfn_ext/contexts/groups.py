"""The entities that training rows belong to, where the queries will be new entities."""

import numpy as np
import pandas as pd


class Groups:
    """`ids` gives each shuffled row's entity. A single entity cannot be held out, so it is none."""

    def __init__(self, ids: np.ndarray) -> None:
        numbers = pd.factorize(ids)[0]
        self._ids = numbers if numbers.any() else np.arange(len(ids))
        self.count = int(self._ids.max()) + 1
        self._rows_in_a_context: int | None = None  # of one entity; None is all

    def folds(self, count: int) -> np.ndarray:
        """Return each row's fold. There are fewer than `count` if there are fewer entities."""
        sizes = [len(part) for part in np.array_split(np.arange(self.count), count)]
        return np.arange(count).repeat(sizes)[self._ids]

    def halves(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of a random half of the entities, and those of the others, shuffled."""
        order = np.random.default_rng(seed).permutation(len(self._ids))
        is_first = pd.factorize(self._ids[order])[0] < (self.count + 1) // 2
        return order[is_first], order[~is_first]

    def limit_by_likeness(self, features: np.ndarray, targets: np.ndarray) -> None:
        """Decide how many rows of one entity a context may hold.

        Where an entity's rows share both a column's value and their label, TabPFN learns to
        recognise the entity, and grows sure of answers that no new entity gets. A patient's
        visits are so alike that one is enough, while a hospital's patients may all stay.
        """
        if self.count < len(self._ids):
            likeness = self._likeness(features).max() * self._likeness(targets).max()
            self._rows_in_a_context = int(1 / max(likeness**2, 1 / len(self._ids)))

    def thinned(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """Draw those of `rows` that one context may hold."""
        if self._rows_in_a_context is None:
            return rows
        drawn = pd.Series(np.random.default_rng(seed).permutation(rows))
        return np.sort(drawn.groupby(self._ids[drawn]).head(self._rows_in_a_context))

    def _likeness(self, columns: np.ndarray) -> np.ndarray:
        """The share of each column's variance that lies between the entities."""
        table = pd.DataFrame(columns, copy=False)
        within = (table - table.groupby(self._ids).transform("mean")).pow(2).sum()
        between = 1 - within / (len(table) - self.count) / table.var()
        return between.fillna(0).clip(0, 1).to_numpy()
