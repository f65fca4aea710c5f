"""A trainable backbone: tabpfn's parameters, run through the engine's own layer functions."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from tabpfn_ext.backbone.cells import CellEncoder
from tabpfn_ext.backbone.compiled import MAX_FUSED_CELLS
from tabpfn_ext.backbone.layers import LayerWeights
from tabpfn_ext.backbone.network import cell_offsets, input_matrix
from tabpfn_ext.backbone.torch_layers import (
    Matrices,
    attend_to_kv_cache,
    attend_within_context,
    attend_within_rows,
    finish_layer,
    project_kv_cache,
)
from tabpfn_ext.training.prior.tasks import Tasks

# As in the compiled engine, weights are arguments, so one compiled step serves all twelve layers.
_compiled = functools.cache(lambda step: torch.compile(step, dynamic=True))


def embed(tensors: dict[str, Tensor], group_size: int, tasks: Tasks, noise: Tensor) -> Tensor:
    """The first layer's input: (tasks, cells, rows, width)."""
    split = tasks.context_rows
    context, labels = tasks.features[:, :split], tasks.labels[:, :split]
    encoder = CellEncoder.fit(context, labels, group_size)
    cells = torch.cat(
        [encoder.encode(context, labels), encoder.encode(tasks.features[:, split:])], 1
    )
    offsets = cell_offsets(tensors, noise[: cells.shape[2] - 1])
    return F.linear(cells.transpose(1, 2).contiguous(), input_matrix(tensors)) + offsets[:, None]


def torch_stack(
    layers: list[LayerWeights], heads: int, x: Tensor, context_rows: int, compiled: bool = False
) -> Tensor:
    """The queries' label cells after each layer: (layers, tasks, queries, width)."""
    fuses_rows = compiled and x.shape[1] <= MAX_FUSED_CELLS
    within_rows = _compiled(attend_within_rows) if fuses_rows else attend_within_rows
    finish = _finish_compiled if compiled else finish_layer
    label_cells = []
    for weights in layers:
        matrices = Matrices.of(weights, heads)
        columns = within_rows(x, matrices).flatten(0, 1)
        context, queries = columns.tensor_split([context_rows], dim=1)
        attended = attend_to_kv_cache(queries, project_kv_cache(context, matrices), matrices)
        queries = finish(queries, attended, matrices)
        label_cells.append(queries.unflatten(0, x.shape[:2])[:, -1])
        if weights is not layers[-1]:
            context = finish(context, attend_within_context(context, matrices), matrices)
            x = torch.cat([context, queries], 1).view(x.shape)
    return torch.stack(label_cells)


def _finish_compiled(x: Tensor, attended: Tensor, matrices: Matrices) -> Tensor:
    """As flat lists of cells, contexts and queries share one compiled version."""
    return _compiled(finish_layer)(x.flatten(0, 1), attended.flatten(0, 1), matrices).view(x.shape)
