"""A layer's weights, and what an engine (an implementation of the layers) must provide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor


class LayerWeights(NamedTuple):
    """Matrices of shape (outputs, inputs); projections of one input are stacked."""

    row_qkv: Tensor
    row_out: Tensor
    column_kv: Tensor
    column_q: Tensor
    column_out: Tensor
    up: Tensor
    down: Tensor


class Group(NamedTuple):
    """Neighbouring contexts of a batch that have the same number of cells in a row."""

    contexts: int
    cells: int


@dataclass(frozen=True)
class BatchShape:
    """The shape of a batch of contexts, or of their queries."""

    groups: tuple[Group, ...]
    rows: int  # padding included
    lengths: Tensor | None  # each context's real rows as int32, or None if there is no padding

    def by_group(self, per_column: Tensor) -> list[Tensor]:
        """Split (columns of all contexts, ...) into a (contexts, cells, ...) view per group."""
        parts = per_column.split([group.contexts * group.cells for group in self.groups])
        return [part.unflatten(0, group) for part, group in zip(parts, self.groups, strict=True)]

    def lengths_by_group(self) -> Sequence[Tensor | None]:
        if self.lengths is None or len(self.groups) == 1:
            return [self.lengths] * len(self.groups)
        return self.lengths.split([group.contexts for group in self.groups])


# One layer's keys and values for the first head, which is the only one that queries read. The
# first axis runs over the columns of cells, context by context. Joined batches have a part each.
KVCache = list[Tensor]
Dense = Callable[[Tensor], Tensor]
State = TypeVar("State")


def joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


class Layers(Protocol[State]):
    """A state holds a batch's activations, in the engine's own layout, and is changed in place."""

    name: str
    exact_rows: bool  # a row's result is the same to the bit in a batch of any size

    def embed(
        self,
        cells: list[Tensor],
        matrix: Tensor,
        offsets: list[Tensor],
        shape: BatchShape,
        context_shape: BatchShape | None,
    ) -> State:
        """Make a state from each group's cells (contexts, rows, cells, channels) and offsets.

        Only queries have a `context_shape`.
        """

    def advance_context(self, state: State, layer: int) -> Tensor:
        """Finish the layer before `layer`, and run `layer` as far as its KV cache, the result.

        The rest of a layer is most of its cost, and is not needed if the queries exit there.
        """

    def advance_queries(
        self, state: State, layers: range, caches: list[KVCache], label_only: bool
    ) -> None:
        """Run layers, each on its cache. With `label_only`, only label cells are read after."""

    def read(self, state: State, label_only: bool) -> Tensor:
        """Return the state as (contexts, rows, cells, width) in float32."""

    def dense(self, matrix: Tensor, bias: Tensor) -> Dense:
        """A decoder's linear layer on the CPU, for rows (rows, inputs) in float64."""

    def bytes_per_cell(self, context: bool) -> int:
        """The peak memory for a cell of a query, or of a context with all its KV caches."""
