"""The steps of a TabPFN v2 layer in PyTorch, shared by inference and pretraining.

A layer attends among the cells of each row, then to the context's cells in each column, and then
applies an MLP. Each of the three is added to its input and normalised.

Activations keep one layout throughout, (contexts, cells, rows, width). Both attentions read it
through strided views, and their kernels write this same layout, so nothing is transposed.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tabpfn_ext.backbone.layers import LayerWeights
from tabpfn_ext.backbone.products import Products

PLAIN = Products()


class Matrices(NamedTuple):
    """A layer's weights as the steps below want them.

    The outputs of a `qkv` matrix go head by head: a head's query, its key, its value. Stepping
    over all heads of a row then arrives at the next row, so rows and heads can be one axis.
    """

    row_qkv: Tensor
    row_out: Tensor
    column_qkv: Tensor  # for a context's rows
    column_q: Tensor  # for queries, which have no keys of their own
    cached_kv: Tensor  # the first head's key and value
    column_out: Tensor
    up: Tensor
    down: Tensor

    @classmethod
    def of(cls, weights: LayerWeights, heads: int) -> "Matrices":
        def by_head(qkv: Tensor) -> Tensor:
            return qkv.unflatten(0, (3, heads, -1)).transpose(0, 1).flatten(0, 2)

        return cls(
            row_qkv=by_head(weights.row_qkv),
            row_out=weights.row_out,
            column_qkv=by_head(torch.cat([weights.column_q, weights.column_kv])),
            column_q=weights.column_q,
            cached_kv=weights.column_kv.unflatten(0, (2, heads, -1))[:, 0].flatten(0, 1),
            column_out=weights.column_out,
            up=weights.up,
            down=weights.down,
        )

    @property
    def head_width(self) -> int:
        return self.cached_kv.shape[0] // 2


def attend_within_rows(x: Tensor, matrices: Matrices, products: Products = PLAIN) -> Tensor:
    """The first third of a layer, on (contexts, cells, rows, width)."""
    return norm(add_row_attention(x, matrices, products))


def add_row_attention(x: Tensor, matrices: Matrices, products: Products) -> Tensor:
    qkv = products.linear(x, matrices.row_qkv).view(*x.shape[:2], -1, 3, matrices.head_width)
    query, key, value = qkv.permute(3, 0, 2, 1, 4)  # (contexts, rows * heads, cells, head width)
    if torch.compiler.is_compiling():
        # The compiler fuses these into loops, which suit a handful of cells better than the
        # large tiles of an attention kernel do.
        scores = (query[..., None, :].float() * key[..., None, :, :]).sum(-1)
        weights = (scores * matrices.head_width**-0.5).softmax(-1)
        attended = (weights[..., None] * value[..., None, :, :]).sum(-2).to(x.dtype)
    elif x.is_cpu:  # for so few cells, two plain products beat the CPU's flash attention
        weights = (key @ query.mT * matrices.head_width**-0.5).softmax(-2)
        attended = weights.mT @ value
    else:
        attended = _attention(query, key, value)
    return products.add_linear(x, attended.transpose(1, 2).reshape(x.shape), matrices.row_out)


def attend_within_context(
    x: Tensor, matrices: Matrices, mask: Tensor | None = None, products: Products = PLAIN
) -> Tensor:
    """What each cell of a context, (columns, rows, width), reads from its own column."""
    qkv = products.linear(x, matrices.column_qkv).unflatten(-1, (-1, 3, matrices.head_width))
    query, key, value = qkv.permute(3, 0, 2, 1, 4)  # (columns, heads, rows, head width)
    return _attention(query, key, value, mask).transpose(1, 2).reshape(x.shape)


def project_kv_cache(x: Tensor, matrices: Matrices, products: Products = PLAIN) -> Tensor:
    """From a context's (columns, rows, width) to (columns, rows, 2 * head width)."""
    return products.linear(x, matrices.cached_kv)


def attend_to_kv_cache(
    x: Tensor,
    cache: Tensor,
    matrices: Matrices,
    mask: Tensor | None = None,
    products: Products = PLAIN,
) -> Tensor:
    """What each cell of the queries, (columns, rows, width), reads from the context's column."""
    # All heads read the same keys, so their queries can be one long sequence.
    query = products.linear(x, matrices.column_q).view(len(x), 1, -1, matrices.head_width)
    key, value = cache[:, None].chunk(2, -1)
    return _attention(query, key, value, mask).reshape(x.shape)


def finish_layer(
    x: Tensor, attended: Tensor, matrices: Matrices, products: Products = PLAIN
) -> Tensor:
    """Add what the attention within columns has read, and apply the MLP."""
    x = norm(products.add_linear(x, attended, matrices.column_out))
    return norm(products.add_linear(x, products.gelu_linear(x, matrices.up), matrices.down))


def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    if query.is_mps:  # its attention can silently misread strided views (PyTorch's bug 181133)
        query, key, value = query.contiguous(), key.contiguous(), value.contiguous()
    if not query.is_cuda or not torch.backends.cuda.cudnn_sdp_enabled():
        return F.scaled_dot_product_attention(query, key, value, mask)
    # cuDNN makes a new plan for each shape, which takes far longer than the attention itself.
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        return F.scaled_dot_product_attention(query, key, value, mask)
    finally:
        torch.backends.cuda.enable_cudnn_sdp(True)


def norm(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])
