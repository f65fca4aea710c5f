"""A regression backbone's output: a probability for each bucket of the standardised target."""

import math

import torch
from torch import Tensor

# tabpfn reads an outer bucket as a half-normal tail, half of which lies within the bucket's width.
TAIL_MEAN_IN_WIDTHS = math.sqrt(2 / math.pi) / 0.6744897501960817


class Buckets:
    """Works on the host, in float64."""

    def __init__(self, borders: Tensor) -> None:
        self._borders = borders.cpu().double()
        self._widths = self._borders.diff()
        self.means = self._borders[:-1] + self._widths / 2
        self.means[0] = self._borders[1] - TAIL_MEAN_IN_WIDTHS * self._widths[0]
        self.means[-1] = self._borders[-2] + TAIL_MEAN_IN_WIDTHS * self._widths[-1]

    def quantiles(self, probabilities: Tensor, levels: Tensor) -> Tensor:
        """Map probabilities (rows, buckets) to standardised targets (rows, levels)."""
        totals, levels = probabilities.cumsum(1), levels.repeat(len(probabilities), 1)
        bucket = torch.searchsorted(totals, levels).clamp_max(len(self._widths) - 1)
        excess = (totals.gather(1, bucket) - levels) / probabilities.gather(1, bucket)
        return self._borders[bucket + 1] - excess.clamp(0, 1) * self._widths[bucket]
