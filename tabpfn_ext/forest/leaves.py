"""The forest's contexts: a query is answered by its leaf in each of several randomised trees."""

import numpy as np

from tabpfn_ext.contexts.selection import Selection
from tabpfn_ext.contexts.training import Training
from tabpfn_ext.contexts.trees import grow_tree
from tabpfn_ext.forest.design import Design

MOST_SPLIT_CANDIDATES = 0.5  # as a share of the columns
SHORTEST_LEAF = 0.7  # times the context length asked for; leaves then have about that length
LONGEST_CONTEXT = 4  # likewise; a leaf that no split could divide is cut to this
MOST_GROWING_ROWS = 100_000
FEWEST_GROWING_ROWS_IN_A_LEAF = 16


class LeafTree:
    """Divides some training rows, which come shuffled. `rows` has those of each leaf."""

    def __init__(self, training: Training, rows: np.ndarray, design: Design, seed: int) -> None:
        self._tree, context_rows = None, design.context_rows
        if len(rows) > context_rows:
            # A sample is enough to place the splits of a very long table.
            leaf_rows = SHORTEST_LEAF * context_rows
            share = max(MOST_GROWING_ROWS / len(rows), FEWEST_GROWING_ROWS_IN_A_LEAF / leaf_rows)
            sample = rows[: int(share * len(rows))]
            least = int(min(share, 1) * leaf_rows)
            # The more trees are averaged, the more it pays that they differ.
            candidates = min(MOST_SPLIT_CANDIDATES, design.trees**-0.5)
            self._tree = grow_tree(
                training.features, training.task, sample, least, candidates, seed
            ).tree_
        leaves = self.leaves_of(training.features)[rows]
        order = leaves.argsort(kind="stable")
        found, starts = np.unique(leaves[order], return_index=True)
        by_leaf = zip(found.tolist(), np.split(rows[order], starts[1:]), strict=True)
        self.rows = {leaf: own[: LONGEST_CONTEXT * context_rows] for leaf, own in by_leaf}

    def leaves_of(self, features: np.ndarray) -> np.ndarray:
        return np.zeros(len(features), int) if self._tree is None else self._tree.apply(features)


class Forest:
    """The leaves that serve as contexts. Each tree is read by an ensemble member of its own."""

    def __init__(self) -> None:
        self.trees: list[LeafTree] = []
        self._context_of_leaf: list[np.ndarray] = []  # for each tree; -1 where there is none
        self._rows: list[np.ndarray] = []
        self._columns: list[np.ndarray] = []
        self._members: list[int] = []
        self._all: Selection | None = None

    def add_tree(self, tree: LeafTree) -> None:
        self.trees.append(tree)
        self._context_of_leaf.append(np.full(max(tree.rows) + 1, -1))

    def add_context(self, leaf: int, rows: np.ndarray, columns: np.ndarray) -> int:
        """Let a leaf of the last tree answer its queries, showing TabPFN the marked columns."""
        self._context_of_leaf[-1][leaf] = len(self._rows)
        self._rows.append(rows)
        self._columns.append(columns)
        self._members.append(len(self.trees) - 1)
        self._all = None
        return len(self._rows) - 1

    def routes(self, features: np.ndarray) -> np.ndarray:
        """Each query's context in each tree, or -1 where its leaf has none."""
        pairs = zip(self.trees, self._context_of_leaf, strict=True)
        routes = [contexts[tree.leaves_of(features)] for tree, contexts in pairs]
        return np.array(routes, dtype=int).reshape(len(routes), len(features)).T

    def selection(self, routes: np.ndarray) -> Selection:
        """Each of these queries must have at least one route."""
        if self._all is None:
            columns, members = np.array(self._columns), np.array(self._members)
            self._all = Selection(self._rows, columns=columns, members=members)
        return self._all._replace(routes=routes.clip(0), weights=routes >= 0)
