"""A regression backbone's output: a probability for each bucket of the standardised target."""

import math

import torch
from torch import Tensor

MEAN, CENTRE, SCALE, FIRST_BUCKET = range(4)  # the layout of an answer
# tabpfn reads an outer bucket as a half-normal tail, half of which lies within the bucket's width.
TAIL_MEAN_IN_WIDTHS = math.sqrt(2 / math.pi) / 0.6744897501960817
BISECTIONS = 60
MIXED_AT_ONCE = 2**21  # probabilities, so that their running sums take little memory


class Buckets:
    """Works on the host, in float64."""

    def __init__(self, borders: Tensor) -> None:
        self._borders = borders.cpu().double()
        self._widths = self._borders.diff()
        self.means = self._borders[:-1] + self._widths / 2
        self.means[0] = self._borders[1] - TAIL_MEAN_IN_WIDTHS * self._widths[0]
        self.means[-1] = self._borders[-2] + TAIL_MEAN_IN_WIDTHS * self._widths[-1]
        self.answer_size = FIRST_BUCKET + len(self._widths)

    def answer(self, probabilities: Tensor, mean: Tensor, centre: Tensor, scale: Tensor) -> Tensor:
        """Describe the distributions of `centre + scale * z`, given those of z over the buckets.

        Along its last axis an answer holds the mean, the centre, the scale and the probabilities.
        """
        summary = torch.stack(torch.broadcast_tensors(mean, centre, scale), -1)
        return torch.cat([summary, probabilities], -1)

    def histogram(self, standardised: Tensor, real: Tensor) -> Tensor:
        """Each context's share of its real rows in each bucket: (contexts, buckets)."""
        counts = standardised.new_zeros(len(standardised), len(self._widths))
        counts.scatter_add_(1, self._bucket_of(standardised), real.double())
        return counts / counts.sum(1, keepdim=True)

    def mixture_quantiles(self, answers: Tensor, weights: Tensor, levels: Tensor) -> Tensor:
        """Mix each query's answers (queries, slots, answer); return quantiles (queries, levels).

        The answers have buckets of different scales, so the mixture's cumulative distribution
        has no simple inverse. Bisection finds where it reaches each level.
        """
        step = max(1, MIXED_AT_ONCE // answers[0].numel())
        blocks = zip(answers.split(step), weights.split(step), strict=True)
        return torch.cat([self._bisect(*block, levels) for block in blocks])

    def _bisect(self, answers: Tensor, weights: Tensor, levels: Tensor) -> Tensor:
        centre, scale = answers[..., CENTRE, None], answers[..., SCALE, None]
        probabilities, weights = answers[..., FIRST_BUCKET:], weights[..., None]
        below = probabilities.cumsum(-1) - probabilities
        low = (centre + scale * self._borders[0]).where(weights > 0, torch.inf).amin(1)
        high = (centre + scale * self._borders[-1]).where(weights > 0, -torch.inf).amax(1)
        low, high = (bound.expand(-1, len(levels)) for bound in (low, high))
        for _ in range(BISECTIONS):
            middle = low + (high - low) / 2
            z = (middle[:, None] - centre) / scale.where(scale > 0, 1)
            bucket = self._bucket_of(z)
            inside = ((z - self._borders[bucket]) / self._widths[bucket]).nan_to_num().clamp(0, 1)
            cumulative = below.gather(2, bucket) + inside * probabilities.gather(2, bucket)
            # A context with a constant target puts all its probability on that one value.
            cumulative = cumulative.where(scale > 0, (z >= 0).double())
            reached = (weights * cumulative).sum(1) >= levels
            low, high = low.where(reached, middle), middle.where(reached, high)
        return high

    def _bucket_of(self, z: Tensor) -> Tensor:
        return torch.bucketize(z.contiguous(), self._borders[1:-1], right=True)
