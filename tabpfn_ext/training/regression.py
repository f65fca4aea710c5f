"""What pretraining a regressor adds: buckets over the target, their loss, and a first decoder."""

import math

import torch
from torch import Tensor

from tabpfn_ext.backbone.cells import MISSING_FLAG

BUCKETS = 256
WIDEST_TARGET = 16.0  # in standard deviations of the context's targets
CRPS_WEIGHT = 3.0


def new_borders() -> Tensor:
    """Borders that are 0.02 standard deviations apart near the mean, and wider in the tails."""
    scale = 0.8
    end = math.asinh(WIDEST_TARGET / scale)
    return scale * torch.linspace(-end, end, BUCKETS + 1).sinh()


def bucket_loss(logits: Tensor, targets: Tensor, borders: Tensor) -> Tensor:
    """The negative log density plus a multiple of the continuous ranked probability score (CRPS).

    Both are lowest for the true distribution. The log density alone cares most about tasks with
    little noise, and not about how far off a wrong bucket is.
    """
    widths = borders.diff()
    bucket = torch.bucketize(targets.contiguous(), borders[1:-1])
    log_probabilities = logits.log_softmax(-1)
    log_density = log_probabilities.gather(-1, bucket[..., None])[..., 0] - widths[bucket].log()
    true_cdf = (borders[1:] >= targets[..., None]).float()
    crps = (log_probabilities.exp().cumsum(-1) - true_cdf).square() @ widths
    return (CRPS_WEIGHT * crps - log_density).mean()


def regressor_weights(classifier: dict[str, Tensor], borders: Tensor) -> dict[str, Tensor]:
    """Weights that treat a target as the classifier treats two classes, at -1 and 1."""
    weights = dict(classifier)
    value, flag = classifier["target_embedder.weight"].unbind(1)
    # The class number is (target + 1) / 2. A query's cell held class 1, and now holds target 0.
    columns = value / 2, flag + value / 2 / MISSING_FLAG
    weights["target_embedder.weight"] = torch.stack(columns, 1)
    weights["target_embedder.bias"] = classifier["target_embedder.bias"] + value / 2
    # The log odds of class 1 tilt a bell-shaped distribution towards high targets.
    centres = (borders[1:] + borders[:-1]) / 2
    tilt = (centres / 2).tanh()
    bell = borders.diff().log() - 4 * (1 + centres.square() / 5).log()
    matrix, bias = (classifier[f"output_projection.2.{part}"] for part in ("weight", "bias"))
    weights["output_projection.2.weight"] = tilt.outer(matrix[1] - matrix[0])
    weights["output_projection.2.bias"] = bell + tilt * (bias[1] - bias[0])
    return weights


class SmoothOutput(torch.nn.Module):
    """A decoder's last linear layer, learnt as a sum of wide and narrow bumps over the buckets.

    Neighbouring buckets then learn from each other's rows, which a short run depends on.
    """

    bumps: Tensor

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.linear = linear
        position = torch.linspace(0, 1, linear.out_features)[:, None]
        bumps = [
            (-((position - torch.linspace(0, 1, count)) * count).square() / 2).exp()
            for count in (8, 24, 72)
        ]
        self.register_buffer("bumps", torch.cat(bumps, 1))
        self.heights = torch.nn.Parameter(torch.zeros(self.bumps.shape[1], linear.in_features))

    @property
    def weight(self) -> Tensor:
        return self.linear.weight + self.bumps @ self.heights

    @property
    def bias(self) -> Tensor:
        return self.linear.bias
