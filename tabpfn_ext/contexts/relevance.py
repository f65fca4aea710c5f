"""Which columns matter for the labels, so that a context need not show the others."""

import numpy as np

from tabpfn_ext.backbone.network import Network
from tabpfn_ext.contexts.training import Training
from tabpfn_ext.contexts.trees import draw_seeds, grow_tree, in_threads

TREES = 16
MOST_ROWS = 4_000  # that grow one tree, and again that judge it
LEAF_ROWS, SPLIT_CANDIDATES = 12, 0.33
SPARE_COLUMNS = 1.2  # times those that seem to matter
MOST_COLUMNS_PER_WIDTH = 3 / 8  # a wider backbone tells more columns apart: 24 for mini, 72 for v2


def column_relevance(training: Training, trees: int = TREES) -> np.ndarray:
    """Return each column's share of what small random trees explain. The shares sum to 1.

    A tree's own importances credit every split, also one that only fitted noise, so hundreds of
    useless columns would outweigh three useful ones. Here each tree is judged on rows that it
    did not see, where a useless split gains nothing on average.
    """
    seeds = draw_seeds(training.seed, trees)
    gains = in_threads(lambda seed: _held_out_gains(training, seed), seeds)
    # Splits that looked good in training but did not hold still put the rest in an order.
    held_out, claimed = np.mean(gains, axis=0)
    relevance = held_out.clip(0) + 0.01 * claimed + 1e-12
    return relevance / relevance.sum()


def _held_out_gains(training: Training, seed: int) -> np.ndarray:
    """For each column: its splits' gain on unseen rows, and on the tree's own rows."""
    features, task = training.features, training.task
    own, unseen = (half[:MOST_ROWS] for half in training.groups.halves(seed))
    model = grow_tree(features, task, own, min(LEAF_ROWS, len(own) // 8), SPLIT_CANDIDATES, seed)
    tree = model.tree_
    splits = np.flatnonzero(tree.children_left >= 0)
    if not (len(splits) and len(unseen)):
        return np.zeros((2, features.shape[1]))
    # A tree has outputs only for the classes that it has met.
    truth = task.as_columns(unseen)[:, getattr(model, "classes_", slice(None))]
    passes = tree.decision_path(features[unseen]).T
    totals, counts = passes @ truth, passes @ np.ones((len(unseen), 1))
    means = tree.value[:, 0]
    gains = np.zeros((2, len(splits)))
    for children in (tree.children_left[splits], tree.children_right[splits]):
        step = means[children] - means[splits]
        gains[0] += (step * (totals[children] - counts[children] * means[splits])).sum(1)
        gains[1] += np.square(step).sum(1) * tree.n_node_samples[children]
    return np.stack([np.bincount(tree.feature[splits], each, features.shape[1]) for each in gains])


def useful_column_count(relevance: np.ndarray, network: Network, is_long: bool = True) -> int:
    """How many columns to show the backbone: about as many as matter, within what it can use.

    A short table tells little about which columns matter, so it keeps as many as it can.
    """
    most = round(MOST_COLUMNS_PER_WIDTH * network.width)
    # The number of equally relevant columns whose shares would have the same entropy.
    effective = np.exp(-(relevance * np.log(relevance)).sum())
    count = int(np.clip(np.ceil(SPARE_COLUMNS * effective), most / (4 if is_long else 1.5), most))
    return min(len(relevance), count + -count % network.group_size)


def most_relevant(relevance: np.ndarray, count: int) -> np.ndarray:
    """Mark the `count` highest along the last axis."""
    return (-relevance).argsort(kind="stable").argsort() < count


def draw_columns(relevance: np.ndarray, count: int, draws: int, seed: int) -> np.ndarray:
    """Mark `count` columns in each of (draws, columns), drawn by squared relevance."""
    # Adding Gumbel noise to the logarithms and taking the highest is a draw without replacement.
    noise = np.random.default_rng(seed).gumbel(size=(draws, len(relevance)))
    return most_relevant(2 * np.log(relevance) + noise, count)
