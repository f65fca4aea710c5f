"""The layers' forward and backward passes through `stack.c`, which describes the layouts."""

import contextlib
import ctypes
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tabpfn_ext.backbone.layers import LayerWeights
from tabpfn_ext.backbone.native.build import EngineUnavailable, call, compiled_library
from tabpfn_ext.backbone.native.layers import with_scaled_queries
from tabpfn_ext.backbone.runtime import Runtime

SOURCE = Path(__file__).with_name("stack.c")
GROUP = 32  # rows that the kernel takes at once, and a head's width
STAGES = 5  # activations that a layer saves on the tape


class NativeStack:
    """Trains through the C kernel. The forward pass saves its activations in one buffer, the
    tape, so a batch's backward pass must come before the next batch."""

    def __init__(self, library: ctypes.CDLL, dtype: torch.dtype) -> None:
        self._library, self._dtype = library, dtype
        self._buffers: dict[str, Tensor] = {}

    @classmethod
    def where_possible(cls, runtime: Runtime, width: int, heads: int) -> "NativeStack | None":
        wanted = runtime.device.type == "cpu" and runtime.engine in ("auto", "native")
        try:
            if wanted and width == GROUP * heads:
                return cls(compiled_library(SOURCE, runtime.dtype), runtime.dtype)
        except EngineUnavailable as reason:
            logging.getLogger(__name__).warning("PyTorch runs the layers, because %s", reason)
        return None

    @contextlib.contextmanager
    def using(self, weights: list[LayerWeights]) -> Iterator[Callable[[Tensor, int], Tensor]]:
        """Give a function like `torch_stack`. The weights get their gradients on leaving."""
        heads = len(weights[0].row_out) // GROUP
        scaled = [with_scaled_queries(layer, heads) for layer in weights]
        by_kind = [torch.stack(alike) for alike in zip(*scaled, strict=True)]
        flat = torch.cat([matrices.flatten(1) for matrices in by_kind], 1)
        rounded = [matrices.detach().to(self._dtype) for matrices in by_kind]
        self._weights = torch.cat([matrices.flatten(1) for matrices in rounded], 1)
        self._transposed = torch.cat([matrices.mT.flatten(1) for matrices in rounded], 1)
        self._threads = torch.get_num_threads()
        self._gradients = self._buffer("weights", len(flat), self._threads, flat.shape[1]).zero_()
        yield lambda x, context_rows: _Pass.apply(x, context_rows, self)
        if flat.requires_grad:
            flat.backward(self._gradients.sum(1))

    def forward(self, x: Tensor, context_rows: int) -> Tensor:
        tasks, cells, rows, width = x.shape
        if rows % GROUP or context_rows % GROUP:
            raise ValueError(f"The kernel needs contexts and queries in multiples of {GROUP} rows.")
        depth, self._first_query = len(self._weights), context_rows // GROUP
        self._state_shape = tasks, cells, rows // GROUP, width, GROUP
        sizes = *self._state_shape[:3], self._first_query, width, self._threads
        self._shape = torch.tensor(sizes, dtype=torch.int32)
        floats = call(self._library, "scratch_floats", self._shape)
        self._scratch = self._buffer("scratch", self._threads, floats)
        record = width + width // GROUP, GROUP
        self._tape = self._buffer("tape", STAGES * depth + 1, *self._state_shape[:3], *record)
        self._tape[0, ..., :width, :] = _grouped(x)
        for layer in range(depth):
            self._run(layer, None)
        return _ungrouped(self._tape[STAGES::STAGES, :, -1, self._first_query :, :width])

    def backward(self, by_layer: Tensor) -> Tensor:
        gradient = self._buffer("gradient", *self._state_shape).zero_()
        for layer in reversed(range(len(by_layer))):
            gradient[:, -1, self._first_query :] += _grouped(by_layer[layer])
            self._run(layer, gradient)
        return _ungrouped(gradient)

    def _run(self, layer: int, gradient: Tensor | None) -> None:
        states = self._tape[STAGES * layer], gradient
        weights = self._weights[layer], self._transposed[layer], self._gradients[layer]
        label_only = layer + 1 == len(self._weights)
        call(self._library, "run_layer", self._shape, *states, *weights, self._scratch, label_only)

    def _buffer(self, name: str, *shape: int) -> Tensor:
        """Buffers are reused between batches, because the first write to new memory is slow."""
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = torch.empty(size)
        return self._buffers[name][:size].view(shape)


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, context_rows: int, stack: NativeStack) -> Tensor:
        ctx.stack = stack
        return stack.forward(x, context_rows)

    @staticmethod
    def backward(ctx: Any, by_layer: Tensor) -> tuple[Tensor, None, None]:
        return ctx.stack.backward(by_layer), None, None


def _grouped(x: Tensor) -> Tensor:
    return x.unflatten(-2, (-1, GROUP)).mT


def _ungrouped(x: Tensor) -> Tensor:
    return x.mT.clone(memory_format=torch.contiguous_format).flatten(-3, -2)
