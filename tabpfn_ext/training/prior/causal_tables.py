"""Tables read off random causal networks. The label is a cause, an inner node or an effect."""

import math

import numpy as np

from tabpfn_ext.training.prior.mechanisms import (
    Random,
    additive,
    any_mechanism,
    linear,
    log_uniform,
    standardized,
)
from tabpfn_ext.training.prior.noisy_targets import noisy_target, rough_prediction


def draw_table(
    random: Random, rows: int, columns: int, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    kind = random.random()
    if kind < 0.2:
        y = random.choice(classes, rows, p=random.dirichlet(np.full(classes, 3.0)))
        x = _measured(random, _nodes(random, _clusters(random, y, columns), columns))
    elif kind < 0.5:
        x, node = _with_hidden_node(random, rows, columns)
        y = _binned(random, node, classes)
    else:
        x, signal, sharpness = _with_effect(random, rows, columns, classes)
        y = _noisy_classes(random, signal, sharpness)
    return _recorded(random, x), y


def draw_regression_table(random: Random, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """As `draw_table`, but not cut into classes. One column may be a prediction of the target."""
    has_prediction = columns > 1 and random.random() < 0.35
    columns -= has_prediction
    if random.random() < 0.3:
        x, signal = _with_hidden_node(random, rows, columns)
        noise = log_uniform(random, 0.1 if has_prediction else 0.02, 1)
    else:
        x, signals, sharpness = _with_effect(random, rows, columns, 1)
        signal, noise = signals[:, 0], 1.5 / sharpness**0.8
    y, noiseless = noisy_target(random, signal, noise)
    predictions = [rough_prediction(random, x, noiseless)] if has_prediction else []
    return np.column_stack([_recorded(random, x), *predictions]), y


def _with_hidden_node(random: Random, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    nodes = _nodes(random, _causes(random, rows, _few(random, columns)), columns + 1)
    return _measured(random, nodes[:, 1:]), nodes[:, 0]


def _with_effect(
    random: Random, rows: int, columns: int, outputs: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Features, signals that depend on them, and how far these stand out from the noise."""
    if random.random() < 0.3:  # as in a designed experiment
        nodes = _causes(random, rows, columns)
    else:
        nodes = _nodes(random, _causes(random, rows, _few(random, columns)), columns)
    x = _measured(random, nodes)
    return x, *_effect(random, x if random.random() < 0.8 else nodes, outputs)


def _few(random: Random, columns: int) -> int:
    return int(random.integers(1, 3 + min(columns, 16)))


def _causes(random: Random, rows: int, count: int) -> np.ndarray:
    kind, shape = random.random(), (rows, count)
    causes = random.uniform(-2, 2, shape) if kind < 0.3 else random.standard_normal(shape)
    if kind > 0.65:
        groups = round(log_uniform(random, 2, max(3, rows / 16)))
        member = random.choice(groups, rows, p=random.dirichlet(np.full(groups, 1.5)))
        causes += log_uniform(random, 1, 5) * random.standard_normal((groups, count))[member]
    return standardized(causes)


def _clusters(random: Random, y: np.ndarray, columns: int) -> np.ndarray:
    """Causes that lie in one or more clusters for each class."""
    count = _few(random, columns)
    each = 1 if random.random() < 0.4 else round(log_uniform(random, 2, max(3, len(y) / 32)))
    member, shape = y * each + random.integers(each, size=len(y)), ((y.max() + 1) * each, count)
    apart = log_uniform(random, 0.8, 8) * (each**0.3 / count**0.5)
    centres = apart * random.standard_normal(shape) * (2 * random.random(count))
    spreads = np.exp(0.6 * random.random() * random.standard_normal(shape))
    return standardized(centres[member] + spreads[member] * random.standard_normal((len(y), count)))


def _nodes(random: Random, causes: np.ndarray, count: int) -> np.ndarray:
    """`count` noisy nodes of a network in which a layer depends on one or two earlier ones."""
    layers = [causes]
    depth, noise = int(random.integers(1, 5)), log_uniform(random, 0.01, 0.9)
    for _ in range(depth):
        parents = [layers[-1], layers[random.integers(len(layers))]][: random.integers(1, 3)]
        width = math.ceil(count / depth) + int(random.integers(0, 4))
        layer = any_mechanism(random, _weighted(random, np.hstack(parents)), width)
        spread = noise * random.random(width)
        layers.append((layer + spread * random.standard_normal(layer.shape)) / np.hypot(1, spread))
    nodes = np.hstack(layers)
    return nodes[:, random.permutation(nodes.shape[1])[:count]]


def _weighted(random: Random, x: np.ndarray) -> np.ndarray:
    """Columns in random order, with a weight that falls along it."""
    weights = np.arange(1.0, x.shape[1] + 1) ** -(2.5 * random.random())
    if random.random() < 0.3:
        weights[random.integers(2, 7) :] = 0
    return x * random.permutation(weights)


def _effect(random: Random, x: np.ndarray, outputs: int) -> tuple[np.ndarray, float]:
    inputs, kind = _weighted(random, standardized(x).clip(-4, 4)), random.random()
    mechanism = linear if kind < 0.25 else additive if kind < 0.35 else any_mechanism
    signal = standardized(mechanism(random, inputs, outputs))
    if random.random() < 0.3:
        signal = standardized(signal + random.random() * linear(random, inputs, outputs))
    return signal, log_uniform(random, *((0.7, 12) if kind < 0.35 else (2, 80)))


def _noisy_classes(random: Random, signal: np.ndarray, sharpness: float) -> np.ndarray:
    rows, classes = signal.shape
    if classes == 2 or random.random() < 0.25:  # one score, cut into ordered classes
        return _binned(random, sharpness * signal[:, 0] + random.logistic(size=rows), classes)
    signal = (signal + 1.2 * random.random(classes)) * sharpness
    return (signal + random.gumbel(size=signal.shape)).argmax(1)


def _binned(random: Random, values: np.ndarray, classes: int) -> np.ndarray:
    shares = random.dirichlet(np.full(classes, random.choice([2.0, 8.0])))
    cuts = np.sort(values)[((len(values) - 1) * shares.cumsum()[:-1]).astype(int)]
    order = random.permutation(classes)
    return order[np.searchsorted(cuts, values)]


def some_columns(random: Random, columns: int, share_of_tables: float, most: float) -> np.ndarray:
    rate = most * random.random() * (random.random() < share_of_tables)
    return np.flatnonzero(random.random(columns) < rate)


def _measured(random: Random, nodes: np.ndarray) -> np.ndarray:
    """Some columns are counts or levels, some binary, and some 0 up to a threshold."""
    x, columns = nodes.copy(), nodes.shape[1]
    for column in some_columns(random, columns, 0.15, 0.8):
        x[:, column] = np.maximum(x[:, column] - random.uniform(-1, 1), 0)
    for column in some_columns(random, columns, 0.45, 1.6):
        x[:, column] = np.floor(x[:, column] * log_uniform(random, 0.5, 3) + random.random())
    for column in some_columns(random, columns, 0.35, 1.4):
        x[:, column] = nodes[:, column] > 0.6 * random.standard_normal()
    return x


def _recorded(random: Random, x: np.ndarray) -> np.ndarray:
    """Skew, outliers, and categories whose codes have no order."""
    rows, columns = x.shape
    for column in some_columns(random, columns, 0.4, 1.2):
        x[:, column] = np.exp(x[:, column].clip(-4, 4) * 1.3 * random.random())
    for column in some_columns(random, columns, 0.1, 0.6):
        x[random.random(rows) < 0.01, column] *= log_uniform(random, 2, 20)
    for column in some_columns(random, columns, 0.35, 1.5):
        levels, codes = np.unique(x[:, column], return_inverse=True)
        if len(levels) <= 16:
            x[:, column] = random.permutation(len(levels))[codes]
    return x
