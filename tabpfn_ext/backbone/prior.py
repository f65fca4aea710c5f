"""Synthetic classification tasks, for training exit heads and backbones.

A table comes from a random causal network, and a task is a fresh, roughened view of a table.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.distance import cdist
from torch import Tensor

Random = np.random.Generator
ACTIVATIONS = (
    np.tanh,
    np.tanh,
    np.abs,
    np.sin,
    np.sign,
    lambda x: x,
    lambda x: x,
    lambda x: np.maximum(x, 0),
)


class Tasks(NamedTuple):
    """A batch of tasks of one shape. Labels are dense per task; -1 is a class not in context."""

    features: Tensor  # (tasks, rows, columns), with NaN
    labels: Tensor  # (tasks, rows)
    context_rows: int

    @property
    def classes(self) -> Tensor:
        return self.labels.amax(1) + 1

    def loss(self, logits: Tensor) -> Tensor:
        """Mean log loss of the queries' logits (tasks, queries, outputs)."""
        return masked_log_loss(logits, self.labels[:, self.context_rows :], self.classes[:, None])


def masked_log_loss(logits: Tensor, labels: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy over each row's first `classes` outputs, skipping labels of -1."""
    unused = torch.arange(logits.shape[-1], device=logits.device) >= classes[..., None]
    logits = logits.masked_fill(unused, -1e4).flatten(0, -2)
    total = F.cross_entropy(logits, labels.flatten(), ignore_index=-1, reduction="sum")
    return total / (labels >= 0).sum().clamp_min(1)


def draw_tasks(
    random: Random,
    tasks: int,
    context_rows: int,
    queries: int,
    columns: int,
    max_classes: int = 10,
    local_share: float = 0.0,
) -> Tasks:
    """Draw a batch. In `local_share` of it, the rows are one neighbourhood of a larger table."""
    rows = context_rows + queries
    features: list[np.ndarray] = []
    labels = []
    while len(features) < tasks:
        local = random.random() < local_share
        classes = min(max_classes, int(random.choice([2, 2, 2, 2, 3, 4, 6, 10])))
        x, y = draw_table(random, rows * (16 if local else 1), columns, classes)
        x = _roughen(random, x)
        if local:
            x, y = _neighbourhood(random, x, y, rows)
        known = np.unique(y[:context_rows])
        if len(known) > 1:
            features.append(_with_gaps(random, x))
            labels.append(np.where(np.isin(y, known), np.searchsorted(known, y), -1))
    stacked = torch.from_numpy(np.stack(features).astype(np.float32))
    return Tasks(stacked, torch.from_numpy(np.stack(labels)), context_rows)


def draw_table(
    random: Random, rows: int, columns: int, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Features and a label, read off random nodes of a random layered causal network."""
    causes = int(random.integers(1, 3 + min(columns, 14)))
    layer = random.standard_normal((rows, causes))
    if random.random() < 0.4:
        centres = 2 * random.standard_normal((int(random.integers(2, 9)), causes))
        layer = _standardized(layer + centres[random.integers(len(centres), size=rows)])
    nodes = [layer]
    depth, noise = int(random.integers(1, 4)), log_uniform(random, 0.02, 0.8)
    for _ in range(depth):
        width = math.ceil(columns / depth) + int(random.integers(2, 8))
        layer = _standardized(_mechanism(random, layer, width))
        layer = _standardized(
            layer + noise * random.random(width) * random.standard_normal(layer.shape)
        )
        nodes.append(layer)
    values = np.hstack(nodes)
    target, *observed = random.permutation(values.shape[1])[: columns + 1]
    x = values[:, observed]

    kind = random.random()
    if kind < 0.45:
        return x, _binned(random, values[:, target], classes)
    # Otherwise the label is an effect of the features, often a weak one.
    inputs = x * random.random(columns) ** (4 * random.random())
    if kind < 0.75:
        inputs = _standardized(_mechanism(random, inputs, int(random.integers(2, 12))))
    signal = _standardized(inputs @ random.standard_normal((inputs.shape[1], classes)))
    signal = (signal + 1.2 * random.random(classes)) * log_uniform(random, 0.5, 12)
    return x, (signal + random.gumbel(size=signal.shape)).argmax(1)


def _mechanism(random: Random, inputs: np.ndarray, width: int) -> np.ndarray:
    kind = random.random()
    if kind < 0.2:  # a small decision tree, with the same splits in every branch
        asked = random.integers(inputs.shape[1], size=int(random.integers(1, 6)))
        answers = inputs[:, asked] > inputs[random.integers(len(inputs), size=len(asked)), asked]
        leaves = random.standard_normal((2 ** len(asked), width))
        return leaves[answers @ 2 ** np.arange(len(asked))]
    if kind < 0.3:  # the value of the nearest of some prototypes
        prototypes = inputs[random.integers(len(inputs), size=int(random.integers(3, 24)))]
        return random.standard_normal((len(prototypes), width))[cdist(inputs, prototypes).argmin(1)]
    shape = inputs.shape[1], width
    weights = random.standard_normal(shape) * random.random(shape) ** (5 * random.random())
    mixed = _standardized(inputs @ weights) * log_uniform(random, 0.5, 2.5)
    activation = ACTIVATIONS[random.integers(len(ACTIVATIONS))]
    return activation(mixed + 0.5 * random.standard_normal(width))


def _binned(random: Random, values: np.ndarray, classes: int) -> np.ndarray:
    cuts = np.quantile(values, random.dirichlet(np.full(classes, 2.0)).cumsum()[:-1])
    return random.permutation(classes)[np.searchsorted(cuts, values)]


def _roughen(random: Random, x: np.ndarray) -> np.ndarray:
    """Skewed, rounded, binary and categorical columns, and those that tabpfn's pipeline adds."""
    rows, columns = x.shape

    def some_columns(share_of_tasks: float, most: float) -> np.ndarray:
        rate = most * random.random() * (random.random() < share_of_tasks)
        return np.less(random.random(columns), rate)

    x = np.where(some_columns(0.3, 1), np.exp(x.clip(-4, 4) * 1.2 * random.random(columns)), x)
    steps = np.floor(x * (0.3 + 2 * random.random(columns)) + random.random(columns))
    x = np.where(some_columns(0.3, 1.3), steps, x)
    x = np.where(some_columns(0.2, 1), random.permutation(12)[steps.astype(int) % 12], x)
    x = np.where(some_columns(0.15, 1.5), x > x[0], x)
    x = np.where(some_columns(0.25, 0.7), np.tanh(np.roll(x, 1, axis=1)), x)
    x = np.where(some_columns(0.2, 0.4), x @ (random.random((columns, columns)) - 0.5), x)
    noise = some_columns(0.15, 0.6)
    noise[0] |= columns > 2 and random.random() < 0.5  # as tabpfn's fingerprint of each row
    return np.where(noise, random.random((rows, columns)), x)[:, random.permutation(columns)]


def _with_gaps(random: Random, x: np.ndarray) -> np.ndarray:
    if random.random() >= 0.2:
        return x
    rates = 0.4 * random.random(x.shape[1]) * (random.random(x.shape[1]) < random.random())
    return np.where(random.random(x.shape) < rates, np.nan, x)


def _neighbourhood(
    random: Random, x: np.ndarray, y: np.ndarray, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    points = _standardized(x)
    chosen = random.permutation(np.square(points - points[0]).sum(1).argsort()[:rows])
    return x[chosen], y[chosen]


def _standardized(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(0)) / (x.std(0) + 1e-9)


def log_uniform(random: Random, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))
