"""`n_neighbors="auto"`: the context size that predicts held-out training rows best."""

import numpy as np

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.contexts.runner import Runner
from tabpfn_ext.contexts.selection import Selection
from tabpfn_ext.contexts.training import Training
from tabpfn_ext.localization.search import nearest

SIZES = (64, 128, 256, 512, 1024)
MAX_ANCHORS = 32
HELD_OUT = slice(0, 64, 4)  # of an anchor's nearest rows: taking all would leave a hole


def choose_context_size(
    training: Training, points: np.ndarray, columns: np.ndarray, runner: Runner, budget: Budget
) -> int:
    """Double the size while the squared error falls by more than its standard error.

    Each of some random rows, the anchors, has a few of its neighbours held out, and these are
    predicted from its other neighbours.
    """
    anchors = points[: min(MAX_ANCHORS, len(points) // 128)]
    around = nearest(points, anchors, SIZES[-1] + 16, budget).rows
    held = np.zeros(around.shape[1], dtype=bool)
    held[HELD_OUT] = True
    probes = around[:, held].ravel()
    routes = np.arange(len(anchors)).repeat(held.sum())

    best_size, best_errors = SIZES[0], None
    for size in SIZES:
        selection = Selection(around[:, ~held][:, :size], routes, columns=columns)
        estimates = runner.predict(selection, training.features[probes]).mean(training)
        errors = np.square(estimates - training.task.as_columns(probes)).sum(1)
        errors = errors.reshape(len(anchors), -1).mean(1)
        if best_errors is not None and not _is_clear_gain(best_errors - errors):
            break
        best_size, best_errors = size, errors
    return best_size


def _is_clear_gain(gains: np.ndarray) -> bool:
    return bool(gains.mean() > gains.std(ddof=1) / len(gains) ** 0.5)
