"""When to stop: the paper's rule, and ours for whole tables and for local contexts."""

import numpy as np
import torch
from torch import Tensor

from tabpfn_ext.early_exit.heads import DepthProfile

MIN_LAYER = 5
AUC_TOLERANCE = 0.003
BRIER_TOLERANCE = 0.005
SIMILAR_SHARE = 0.125  # of the profile's tasks
MIN_ROWS_TO_HOLD_OUT = 2_000
HELD_OUT_SHARE = 0.05


def entropy(probabilities: Tensor) -> Tensor:
    """In nats, for each row."""
    return torch.special.entr(probabilities).sum(-1)


def typical_depth(profile: DepthProfile, min_layer: int) -> int:
    """The first layer that loses little AUC on this backbone's synthetic tasks."""
    gains = profile.auc_error - profile.auc_error[:, -1:]
    return next(layer for layer in range(min_layer, gains.shape[1]) if _is_small(gains[:, layer]))


def held_out_rows(labels: np.ndarray, seed: int) -> np.ndarray:
    """Mark a twentieth of each class, or nothing if the table or a class cannot spare enough."""
    held = np.zeros(len(labels), dtype=bool)
    counts = (np.bincount(labels) * HELD_OUT_SHARE).astype(int)
    if len(labels) >= MIN_ROWS_TO_HOLD_OUT and counts.min() >= 10:
        order = np.random.default_rng(seed).permutation(len(labels))
        for label, count in enumerate(counts):
            held[order[labels[order] == label][:count]] = True
    return held


def has_converged(errors: list[float], layer: int, profile: DepthProfile) -> bool:
    """Judge the held-out AUC errors so far, the last of which is `layer`'s.

    The error must have stopped falling. As it may only be resting, synthetic tasks that had a
    like error at this layer must also have gained little from the backbone's later ones.
    """
    if len(errors) < 3 or errors[-3] - errors[-1] > 2 * AUC_TOLERANCE:
        return False
    here, final = profile.auc_error[:, layer], profile.auc_error[:, -1]
    similar = (here - errors[-1]).abs().argsort(stable=True)[: int(SIMILAR_SHARE * len(here))]
    return _is_small((here - final)[similar])


def _is_small(gains: Tensor) -> bool:
    """Whether the mean gain in AUC is within the tolerance, by a margin of its standard error."""
    return bool(gains.mean() + gains.std() / len(gains) ** 0.5 <= AUC_TOLERANCE)


def local_depths(class_counts: Tensor, profile: DepthProfile) -> Tensor:
    """The first layer after which each context has little left to gain, from its labels alone.

    A context's impurity is the Brier score of its class frequencies. The profile tells what
    share of that the layers after each one still remove, on this backbone.
    """
    impurity = 1 - (class_counts / class_counts.sum(1, keepdim=True)).square().sum(1)
    brier = profile.brier.mean(0)
    enough = impurity[:, None] * (brier - brier[-1]) / brier[0] <= BRIER_TOLERANCE
    enough[:, : min(MIN_LAYER, len(brier) - 1)] = False
    return enough.int().argmax(1)
