"""Ensemble members: each sees the columns, the classes and each category's codes in its order."""

from typing import NamedTuple

import numpy as np


class Member(NamedTuple):
    column_order: np.ndarray
    class_order: np.ndarray
    codes: dict[int, np.ndarray]  # for each category's column, what is shown in place of each code

    def view(self, table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Cut these rows and columns out of a table, as this member sees them."""
        shown = table[rows[:, None], columns]
        for place, column in enumerate(columns.tolist()):
            if column in self.codes:
                shown[:, place] = self.codes[column][shown[:, place].astype(int)]
        return shown


def draw_members(count: int, levels: np.ndarray, classes: int, seed: int) -> list[Member]:
    """The first member keeps every order. `levels` is each column's number of categories, or 0."""
    random = np.random.default_rng(seed)

    def order(size: int, member: int) -> np.ndarray:
        return random.permutation(size) if member else np.arange(size)

    def codes(member: int) -> dict[int, np.ndarray]:
        # After a column's own codes comes that of an unknown category, which lies in their middle.
        sizes = enumerate(levels.tolist())
        return {at: np.append(order(size, member), (size - 1) / 2) for at, size in sizes if size}

    orders = [(order(len(levels), member), order(classes, member)) for member in range(count)]
    return [Member(*orders[member], codes(member)) for member in range(count)]
