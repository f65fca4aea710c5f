"""`n_neighbors="auto"`: the context size that predicts held-out training rows best."""

import torch
from torch import Tensor

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.localization.contexts import TrainingSet
from tabpfn_ext.localization.predictor import LocalPredictor
from tabpfn_ext.localization.search import nearest

SIZES = (64, 128, 256, 512, 1024)
MAX_ANCHORS = 32
HELD_OUT = slice(0, 64, 4)  # of an anchor's nearest rows: taking all would leave a hole


def choose_context_size(
    points: Tensor, training: TrainingSet, predictor: LocalPredictor, budget: Budget
) -> int:
    """Double the size while the Brier score gains more than its standard error.

    The rows must come shuffled: the first ones are the anchors.
    """
    anchors = points[: min(MAX_ANCHORS, len(points) // 128)]
    around = nearest(points, anchors, SIZES[-1] + 16, budget)
    held = torch.zeros(around.shape[1], dtype=torch.bool)
    held[HELD_OUT] = True
    probes = around[:, held].flatten()
    context_of = torch.arange(len(anchors)).repeat_interleave(int(held.sum()))
    truth = torch.eye(len(training.class_shares))[training.labels[probes]]

    best_size, best_scores = SIZES[0], None
    for size in SIZES:
        rows = around[:, ~held][:, :size]
        answers, _ = predictor.predict(rows, context_of, training.features[probes], keep=False)
        scores = (answers - truth).square().sum(1).view(len(anchors), -1).mean(1)
        if best_scores is not None:
            gains = best_scores - scores
            if gains.mean() <= gains.std() / len(gains) ** 0.5:
                break
        best_size, best_scores = size, scores
    return best_size
