"""The native engine: calls into `layers.c`, which describes the layouts used here."""

import array
import ctypes
import itertools
import math
from dataclasses import dataclass, field
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from tabpfn_ext.backbone.layers import BatchShape, Dense, KVCache, LayerWeights
from tabpfn_ext.backbone.native import build
from tabpfn_ext.backbone.runtime import Runtime

SOURCE = Path(__file__).with_name("layers.c")
HEAD_WIDTH_MULTIPLE = 16


def with_scaled_queries(weights: LayerWeights, heads: int) -> LayerWeights:
    """The kernels' softmax uses powers of 2, so its scale is folded into the query matrices."""
    width = len(weights.row_out)
    scale = math.log2(math.e) / math.sqrt(width // heads)
    row_q, row_kv = weights.row_qkv.tensor_split([width])
    return weights._replace(
        row_qkv=torch.cat([row_q * scale, row_kv]), column_q=weights.column_q * scale
    )


class _Batch(ctypes.Structure):
    """The kernel's `batch`."""

    _POINTERS = "lengths", "key_lengths", "state"
    _SIZES = "contexts", "rows", "key_rows", "cells", "width", "heads", "are_queries", "threads"
    _fields_ = (
        *((name, ctypes.c_void_p) for name in _POINTERS),
        *((name, ctypes.c_int) for name in _SIZES),
    )


@dataclass
class _GroupState:
    batch: _Batch
    tensors: tuple[Tensor | None, ...]  # keeps alive what `batch` points to
    kv: Tensor = field(init=False)  # a context's keys and values for all heads, of its last layer


@dataclass
class NativeState:
    shape: BatchShape
    groups: list[_GroupState]


class NativeLayers:
    name = "native"
    exact_rows = True

    def __init__(self, weights: list[LayerWeights], heads: int, runtime: Runtime) -> None:
        self._width = len(weights[0].row_out)
        if self._width % (heads * HEAD_WIDTH_MULTIPLE):
            raise build.EngineUnavailable(
                f"the C kernel needs heads whose width is a multiple of {HEAD_WIDTH_MULTIPLE}"
            )
        self._library = build.compiled_library(SOURCE, runtime.dtype)
        self._lanes = self._library.lanes()
        self._heads = heads
        self._dtype = runtime.dtype
        self._weights = torch.stack([self._arrange(layer) for layer in weights])

    def embed(
        self,
        cells: list[Tensor],
        matrix: Tensor,
        offsets: list[Tensor],
        shape: BatchShape,
        context_shape: BatchShape | None,
    ) -> NativeState:
        keys, state = context_shape or shape, NativeState(shape, [])
        lengths = zip(shape.lengths_by_group(), keys.lengths_by_group(), strict=True)
        for inputs, its_offsets, its_lengths in zip(cells, offsets, lengths, strict=True):
            contexts, rows, count, channels = inputs.shape
            inputs = inputs.float().contiguous()
            x = inputs.new_empty(contexts, self._blocks(rows), count, self._width, self._lanes)
            tensors = *its_lengths, x
            pointers = (None if tensor is None else tensor.data_ptr() for tensor in tensors)
            sizes = contexts, rows, keys.rows, count, self._width, self._heads
            batch = _Batch(*pointers, *sizes, context_shape is not None, torch.get_num_threads())
            group = _GroupState(batch, tensors)
            self._call("embed", group, inputs, channels, matrix, its_offsets)
            state.groups.append(group)
        return state

    def advance_context(self, state: NativeState, layer: int) -> Tensor:
        columns = sum(contexts * cells for contexts, cells in state.shape.groups)
        head = self._blocks(state.shape.rows), 2 * self._width // self._heads * self._lanes
        cache = torch.empty(columns, *head, dtype=self._dtype)
        for group, its_cache in zip(state.groups, state.shape.by_group(cache), strict=True):
            if not layer:
                group.kv = cache.new_empty(math.prod(its_cache.shape[:2]), self._heads, *head)
            addresses = _column_addresses([[group.kv]])
            self._advance("advance_context", group, layer, addresses, group.kv, its_cache)
        return cache

    def advance_queries(
        self, state: NativeState, layers: range, caches: list[KVCache], label_only: bool
    ) -> None:
        columns = [contexts * cells for contexts, cells in state.shape.groups]
        by_group = _column_addresses(caches).split(columns, dim=1)
        for group, addresses in zip(state.groups, by_group, strict=True):
            arguments = layers.start, layers.stop, addresses.contiguous(), label_only
            self._advance("advance_queries", group, *arguments)

    def read(self, state: NativeState, label_only: bool) -> Tensor:
        contexts = [group.contexts for group in state.shape.groups]
        (cells,) = {1 if label_only else group.cells for group in state.shape.groups}
        size = sum(contexts), state.shape.rows, cells, self._width
        result = torch.zeros(size, dtype=torch.float32)
        for group, part in zip(state.groups, result.split(contexts), strict=True):
            self._call("read_cells", group, group.batch.cells - cells, part)
        return result

    def dense(self, matrix: Tensor, bias: Tensor) -> Dense:
        (outputs, inputs), panel = matrix.shape, self._library.panel()
        padded = F.pad(torch.cat([bias[:, None], matrix], 1), (0, 0, 0, -outputs % panel))
        panels = padded.float().unflatten(0, (-1, panel)).mT.contiguous()

        def apply(x: Tensor) -> Tensor:
            x = x.double().contiguous().view(len(x), inputs)  # the kernel trusts this shape
            result = x.new_empty(len(x), len(panels) * panel)
            sizes = len(x), inputs, result.shape[1], torch.get_num_threads()
            build.call(self._library, "dense", result, x, panels, *sizes)
            return result[:, :outputs]

        return apply

    def bytes_per_cell(self, context: bool) -> int:
        state = self._width * 4
        if not context:
            return 2 * state  # and a copy, to read it
        kv_heads = len(self._weights) + self._heads  # one for each layer, and all for the last
        return state + 2 * kv_heads * self._width // self._heads * self._dtype.itemsize

    def _advance(self, function: str, group: _GroupState, *arguments: Tensor | int) -> None:
        group.batch.threads = torch.get_num_threads()  # a context can wait long between layers
        vectors = self._library.scratch_vectors(ctypes.byref(group.batch))
        scratch = torch.empty(group.batch.threads, vectors, self._lanes, dtype=torch.float32)
        self._call(function, group, self._weights, scratch, *arguments)

    def _call(self, function: str, group: _GroupState, *arguments: Tensor | int) -> None:
        build.call(self._library, function, ctypes.byref(group.batch), *arguments)

    def _blocks(self, rows: int) -> int:
        return -(-rows // self._lanes)

    def _arrange(self, weights: LayerWeights) -> Tensor:
        scaled = with_scaled_queries(weights, self._heads)
        pack = 4 // self._dtype.itemsize
        tiles = (m.reshape(-1, self._lanes, m.shape[1] // pack, pack) for m in scaled)
        return torch.cat([tile.transpose(1, 2).flatten() for tile in tiles]).to(self._dtype)


def _column_addresses(caches: list[KVCache]) -> Tensor:
    """(layers, columns): the kernel reads each column where it lies, so parts are not copied."""
    size, addresses = caches[0][0][0].nbytes, array.array("q")
    for part in itertools.chain(*caches):
        addresses.extend(range(part.data_ptr(), part.data_ptr() + part.nbytes, size))
    return torch.frombuffer(addresses, dtype=torch.int64).view(len(caches), -1)
