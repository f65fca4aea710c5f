"""The MLP that turns a label cell into logits: a backbone's own, or an exit head."""

import functools
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from tabpfn_ext.backbone.layers import Dense, Layers, joined
from tabpfn_ext.backbone.products import affine

DECODED_AT_ONCE = 1_024


class DecoderWeights(NamedTuple):
    hidden_weight: Tensor
    hidden_bias: Tensor
    output_weight: Tensor
    output_bias: Tensor

    def __call__(self, label_cells: Tensor) -> Tensor:
        """Decode with plain operations, which training can differentiate."""
        hidden = F.gelu(affine(label_cells, self.hidden_weight, self.hidden_bias))
        return affine(hidden, self.output_weight, self.output_bias)


class Decoder:
    """Decodes for predictions, on an engine that arranges the weights at their first use."""

    def __init__(self, weights: DecoderWeights, layers: Layers) -> None:
        self.weights, self._layers = weights, layers

    def rowwise(self, label_cells: Tensor) -> Tensor:
        """From (..., width) to logits. On a CPU, a row's are the same bits in any batch."""
        if not label_cells.is_cpu:  # the layers already round by batch, and float64 is slow
            return self.weights(label_cells)
        hidden, output = self._in_float64
        blocks = label_cells.flatten(0, -2).split(DECODED_AT_ONCE)
        logits = [output(F.gelu(hidden(block.double()))).float() for block in blocks]
        return joined(logits).unflatten(0, label_cells.shape[:-1])

    @functools.cached_property
    def _in_float64(self) -> tuple[Dense, Dense]:
        """PyTorch's rounding varies with the number of rows, and float64 hides that."""
        return self._layers.dense(*self.weights[:2]), self._layers.dense(*self.weights[2:])
