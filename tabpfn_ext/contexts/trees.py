"""Growing scikit-learn's decision trees, for contexts and for the relevance of columns."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias, TypeVar

import numpy as np
import torch
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tabpfn_ext.contexts.task import Task

Tree: TypeAlias = DecisionTreeClassifier | DecisionTreeRegressor
Result = TypeVar("Result")


def grow_tree(
    features: np.ndarray, task: Task, rows: np.ndarray, leaf_rows: int, candidates: float, seed: int
) -> Tree:
    """A randomised tree on some training `rows`, whose leaves hold at least `leaf_rows`.

    `candidates` is the share of the columns that a split may choose from.
    """
    tree = task.tree_type(
        min_samples_leaf=max(1, leaf_rows), max_features=candidates, random_state=seed
    )
    with config_context(skip_parameter_validation=True):
        return tree.fit(features[rows], task.labels[rows], check_input=False)


def in_threads(work: Callable[[int], Result], seeds: Iterable[int]) -> list[Result]:
    """Trees grow without Python's lock, so they can use the cores that the backbone has."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, seeds))


def draw_seeds(seed: int, count: int) -> list[int]:
    return np.random.default_rng(seed).integers(2**31, size=count).tolist()
