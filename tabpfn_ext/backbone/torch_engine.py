"""The PyTorch engine, for any device: the steps of `torch_layers`, in slabs that bound memory."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tabpfn_ext.backbone import torch_layers
from tabpfn_ext.backbone.cells import real_rows
from tabpfn_ext.backbone.layers import BatchShape, Dense, Group, KVCache, LayerWeights, joined
from tabpfn_ext.backbone.products import InPlaceProducts, affine, fastest_products
from tabpfn_ext.backbone.runtime import Runtime
from tabpfn_ext.backbone.torch_layers import Matrices

# Activations per step. A CPU wants them in its cache, so there this is for each thread.
SLAB_VALUES = {"cpu": 2**18, "cuda": 2**24, "mps": 2**22}
MAX_ATTENTION_BATCH = 65_535  # sequences, and also heads, that CUDA's attention kernels take

Step = Callable[..., tuple[Tensor, ...]]


@dataclass
class TorchState:
    """The columns of all contexts lie one after another, so contexts of different widths share
    every step but the attention within rows, and no cell is padding."""

    shape: BatchShape
    x: Tensor  # (columns, rows, width)
    mask: Tensor | None  # (columns, 1, 1, context rows): added to scores, it hides padded keys


class TorchLayers:
    name = "torch"
    exact_rows = False

    def __init__(self, weights: list[LayerWeights], heads: int, runtime: Runtime) -> None:
        self._runtime = runtime
        self._matrices = [
            Matrices(*(m.to(runtime.device, runtime.dtype) for m in Matrices.of(layer, heads)))
            for layer in weights
        ]
        self._heads = heads
        self._width = len(weights[0].row_out)
        self._products = fastest_products(len(weights[0].up), runtime)
        self._sums_in_place = isinstance(self._products, InPlaceProducts)

    def embed(
        self,
        cells: list[Tensor],
        matrix: Tensor,
        offsets: list[Tensor],
        shape: BatchShape,
        context_shape: BatchShape | None,
    ) -> TorchState:
        columns = sum(group.contexts * group.cells for group in shape.groups)
        matrix = matrix.to(self._runtime.dtype)
        x = matrix.new_empty(columns, shape.rows, self._width)
        for part, its_cells, its_offsets in zip(shape.by_group(x), cells, offsets, strict=True):
            channels = its_cells.to(x.dtype).transpose(1, 2).flatten(0, 2)
            torch.mm(channels, matrix.T, out=part.flatten(0, 2))
            part.add_(its_offsets[:, None])
        return TorchState(shape, x, self._padding_mask(context_shape or shape))

    def advance_context(self, state: TorchState, layer: int) -> Tensor:
        if layer:
            (state.x,) = self._run(
                self._finish_context, layer - 1, state.shape, state.x, state.mask
            )
        state.x, cache = self._run(self._begin_context, layer, state.shape, state.x)
        return cache

    def advance_queries(
        self, state: TorchState, layers: range, caches: list[KVCache], label_only: bool
    ) -> None:
        for layer, cache in zip(layers, caches, strict=True):
            is_last = label_only and layer == layers[-1]
            step = self._last_query_layer if is_last else self._query_layer
            (state.x,) = self._run(step, layer, state.shape, state.x, joined(cache), state.mask)
        if label_only:
            state.shape = replace(state.shape, groups=(Group(len(state.x), cells=1),))

    def read(self, state: TorchState, label_only: bool) -> Tensor:
        if label_only:
            return _label_columns(state.x, state.shape)[:, :, None].to(torch.float32, copy=True)
        (x,) = state.shape.by_group(state.x)
        return x.transpose(1, 2).to(torch.float32, copy=True)

    def dense(self, matrix: Tensor, bias: Tensor) -> Dense:
        return functools.partial(affine, matrix=matrix.double(), bias=bias.double())

    def bytes_per_cell(self, context: bool) -> int:
        itemsize = self._runtime.dtype.itemsize
        if not context:
            return self._width * (itemsize + 4)  # and a copy in float32, to read it
        caches = len(self._matrices) * 2 * self._width // self._heads
        return (self._width + caches) * itemsize

    @property
    def _slab_cells(self) -> int:
        kind = self._runtime.device.type
        return SLAB_VALUES[kind] * (torch.get_num_threads() if kind == "cpu" else 1) // self._width

    def _run(
        self, step: Step, layer: int, shape: BatchShape, *tensors: Tensor | None
    ) -> tuple[Tensor, ...]:
        """Every step goes through here, so that a subclass can replay it from a CUDA graph."""
        return step(self._matrices[layer], shape, *tensors)

    def _begin_context(
        self, matrices: Matrices, shape: BatchShape, x: Tensor
    ) -> tuple[Tensor, Tensor]:
        x = self._within_all_rows(x, shape, matrices)
        return x, torch_layers.project_kv_cache(x, matrices, self._products)

    def _finish_context(
        self, matrices: Matrices, shape: BatchShape, x: Tensor, mask: Tensor | None
    ) -> tuple[Tensor]:
        return (self._within_all_columns(x, None, mask, matrices),)

    def _query_layer(
        self, matrices: Matrices, shape: BatchShape, x: Tensor, cache: Tensor, mask: Tensor | None
    ) -> tuple[Tensor]:
        x = self._within_all_rows(x, shape, matrices)
        return (self._within_all_columns(x, cache, mask, matrices),)

    def _last_query_layer(
        self, matrices: Matrices, shape: BatchShape, x: Tensor, cache: Tensor, mask: Tensor | None
    ) -> tuple[Tensor]:
        x = _label_columns(self._within_all_rows(x, shape, matrices), shape).contiguous()
        mask = None if mask is None else _label_columns(mask, shape)
        return (self._within_all_columns(x, _label_columns(cache, shape), mask, matrices),)

    def _within_all_rows(self, x: Tensor, shape: BatchShape, matrices: Matrices) -> Tensor:
        slabs = [slab for group in shape.by_group(x) for slab in self._slabs_of_rows(group)]
        if len(slabs) == 1:
            return self._within_rows(slabs[0], matrices).flatten(0, 1)
        if self._sums_in_place and len(slabs) == len(shape.groups):
            # One norm for all groups puts them side by side again, with no copy.
            for slab in slabs:
                torch_layers.add_row_attention(slab, matrices, self._products)
            return torch_layers.norm(x)
        for slab in slabs:
            slab.copy_(self._within_rows(slab.contiguous(), matrices))
        return x

    def _slabs_of_rows(self, group: Tensor) -> Iterator[Tensor]:
        _, cells, rows, _ = group.shape
        at_once = max(1, min(self._slab_cells // cells, MAX_ATTENTION_BATCH // self._heads))
        for contexts in group.split(max(1, at_once // rows)):
            yield from contexts.split(at_once, dim=2)

    def _within_all_columns(
        self, x: Tensor, cache: Tensor | None, mask: Tensor | None, matrices: Matrices
    ) -> Tensor:
        """The rest of a layer: for queries, given a KV cache, and otherwise for a context."""
        at_once = max(1, min(self._slab_cells // x.shape[1], MAX_ATTENTION_BATCH))
        for start in range(0, len(x), at_once):
            columns = slice(start, start + at_once)
            slab, its_mask = x[columns], None if mask is None else mask[columns]
            if cache is None:
                read = torch_layers.attend_within_context(slab, matrices, its_mask, self._products)
            else:
                read = torch_layers.attend_to_kv_cache(
                    slab, cache[columns], matrices, its_mask, self._products
                )
            finished = self._finish_layer(slab, read, matrices)
            if len(x) <= at_once:
                return finished
            slab.copy_(finished)
        return x

    # These two are what the compiled engine replaces.

    def _within_rows(self, x: Tensor, matrices: Matrices) -> Tensor:
        return torch_layers.attend_within_rows(x, matrices, self._products)

    def _finish_layer(self, x: Tensor, attended: Tensor, matrices: Matrices) -> Tensor:
        return torch_layers.finish_layer(x, attended, matrices, self._products)

    def _padding_mask(self, shape: BatchShape) -> Tensor | None:
        if shape.lengths is None:
            return None
        real = real_rows(shape.lengths, shape.rows)
        masks = torch.zeros_like(real, dtype=self._runtime.dtype).where(real, -torch.inf)
        by_group = zip(masks.split([g.contexts for g in shape.groups]), shape.groups, strict=True)
        per_column = [mask[:, None].expand(*group, -1).flatten(0, 1) for mask, group in by_group]
        return joined(per_column)[:, None, None].contiguous()


def _label_columns(per_column: Tensor, shape: BatchShape) -> Tensor:
    return joined([group[:, -1] for group in shape.by_group(per_column)])
