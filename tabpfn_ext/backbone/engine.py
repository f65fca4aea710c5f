"""The forward pass, one layer at a time, with contexts apart from their queries."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tabpfn_ext.backbone.budget import refuse_if_too_large
from tabpfn_ext.backbone.cells import CellEncoder, fill_padding
from tabpfn_ext.backbone.layers import BatchShape, Group, KVCache, joined
from tabpfn_ext.backbone.network import Network

# (contexts, rows, columns), or a (rows, columns) for each context if their columns differ.
Features = Tensor | Sequence[Tensor]


class Contexts:
    """A batch of training sets, each with its own scaling and classes.

    A layer runs when a query first needs its KV cache, and the caches are kept.

    `features` has NaN for missing values. `labels` is (contexts, rows), and numbers each
    context's classes from 0 without gaps or holds standardised float targets. Contexts of
    different widths run fastest when those of one width are neighbours.

    `lengths` (contexts,) lets contexts differ in length: rows at and beyond a context's length
    are padding, which may hold anything and has no effect on the answers.
    """

    def __init__(
        self,
        network: Network,
        features: Features,
        labels: Tensor,
        like_stock: bool = False,
        lengths: Tensor | None = None,
    ) -> None:
        self.network = network
        groups = _by_width(features)
        refuse_if_too_large(network, [s for x in groups for s in [x.shape[1:]] * len(x)])
        self.shape = _batch_shape(network, groups, lengths, shortest=1)
        self.columns = max(x.shape[2] for x in groups)  # of the widest context
        self._offsets = [network.offsets(x.shape[2], like_stock) for x in groups]
        self._encoders: list[CellEncoder] = []
        cells = []
        labels_by_group = labels.to(network.runtime.device).split([len(x) for x in groups])
        for x, y, ends in zip(groups, labels_by_group, self.shape.lengths_by_group(), strict=True):
            x = x.to(network.runtime.device, torch.float32)
            if ends is not None:
                x, y = fill_padding(x, ends), fill_padding(y, ends)
            self._encoders.append(CellEncoder.fit(x, y, network.group_size, ends, like_stock))
            cells.append(self._encoders[-1].encode(x, y))
        self._caches: list[KVCache] = []
        self._state = self._embed(cells, self.shape, None)

    @property
    def rows(self) -> int:
        """Rows in a context, padding included."""
        return self.shape.rows

    @property
    def depth(self) -> int:
        """How many layers have run."""
        return len(self._caches)

    @property
    def key_bytes(self) -> int:
        """The size of the KV caches."""
        return sum(part.nbytes for cache in self._caches for part in cache)

    def keys(self, layer: int) -> KVCache:
        """Return the KV cache that queries read in `layer`, counted from 0."""
        while self.depth <= layer:
            # Taken out meanwhile: an interrupted step must not leave a half-changed state in use.
            state, self._state = self._state, None
            if state is None:
                raise RuntimeError(f"These contexts ended at layer {self.depth}.")
            self._caches.append([self.network.layers.advance_context(state, self.depth)])
            if self.depth < self.network.depth:
                self._state = state
        return self._caches[layer]

    def finish(self, depth: int) -> "Contexts":
        """Run the first `depth` layers, and free what only later ones would need."""
        if depth:
            self.keys(depth - 1)
        self._state = None
        return self

    def pick(self, index: int) -> "Contexts":
        """Copy one context out of a finished batch of one width."""
        ((_, cells),), (encoder,), lengths = self.shape.groups, self._encoders, self.shape.lengths
        one = copy.copy(self)
        one._state = None
        lengths = None if lengths is None else lengths[index : index + 1]
        one.shape = replace(self.shape, groups=(Group(1, cells),), lengths=lengths)
        one._encoders = [CellEncoder(*(part[index : index + 1] for part in encoder))]
        # One copy for all layers, since on a GPU each copy is a launch.
        views = [joined(cache)[index * cells : (index + 1) * cells] for cache in self._caches]
        one._caches = [[cache] for cache in torch.stack(views)] if views else []
        return one

    @staticmethod
    def join(batches: Sequence["Contexts"]) -> "Contexts":
        """Put finished batches of one width, padded length and depth together.

        Their KV caches are not copied, so this is cheap enough to do for every query.
        """
        if len(batches) == 1:
            return batches[0]
        if len({(batch.shape.groups[0].cells, batch.rows, batch.depth) for batch in batches}) > 1:
            raise ValueError("Only contexts of one width, padded length and depth can be joined.")
        together = copy.copy(batches[0])
        together._state = None
        encoders = [encoder for batch in batches for encoder in batch._encoders]
        together._encoders = [CellEncoder(*map(torch.cat, zip(*encoders, strict=True)))]
        by_layer = zip(*(batch._caches for batch in batches), strict=True)
        together._caches = [list(itertools.chain(*caches)) for caches in by_layer]
        padded = any(batch.shape.lengths is not None for batch in batches)
        lengths = torch.cat([batch._lengths() for batch in batches]) if padded else None
        group = Group(len(together._encoders[0].mean), together.shape.groups[0].cells)
        together.shape = BatchShape((group,), together.rows, lengths)
        return together

    def embed_queries(self, features: Features, lengths: Tensor | None) -> Any:
        """Scale queries as their contexts were scaled, and return their first state."""
        device, sizes = self.network.runtime.device, [group.contexts for group in self.shape.groups]
        groups = _by_width(features)
        shape = _batch_shape(self.network, groups, lengths, shortest=0)
        if shape.groups != self.shape.groups:
            raise ValueError(f"The queries do not have the shape of their {sum(sizes)} contexts.")
        pairs = zip(self._encoders, groups, strict=True)
        cells = [encoder.encode(x.to(device, torch.float32)) for encoder, x in pairs]
        return self._embed(cells, shape, self.shape)

    def _embed(
        self, cells: list[Tensor], shape: BatchShape, context_shape: BatchShape | None
    ) -> Any:
        layers, matrix = self.network.layers, self.network.input_matrix
        return layers.embed(cells, matrix, self._offsets, shape, context_shape)

    def _lengths(self) -> Tensor:
        if self.shape.lengths is not None:
            return self.shape.lengths
        contexts, device = self.shape.groups[0].contexts, self.network.runtime.device
        return torch.full((contexts,), self.rows, dtype=torch.int32, device=device)


class Queries:
    """Rows to predict, the same number for each context, on their way through the layers.

    `lengths` (contexts,) says how many queries each context really has. The C kernel skips the
    rest, so the answers to padding mean nothing.
    """

    def __init__(
        self, contexts: Contexts, features: Features, lengths: Tensor | None = None
    ) -> None:
        self.depth = 0
        self._contexts = contexts
        self._layers = contexts.network.layers
        self._state = contexts.embed_queries(features, lengths)

    def advance_to(self, depth: int, final: bool = False) -> "Queries":
        """Run layers until `depth` are done. After a `final` step only label cells are valid."""
        if layers := range(self.depth, depth):
            caches = [self._contexts.keys(layer) for layer in layers]
            self._layers.advance_queries(self._state, layers, caches, label_only=final)
            self.depth = depth
        return self

    def cells(self) -> Tensor:
        """(contexts, rows, cells, width), for contexts of one width."""
        return self._layers.read(self._state, label_only=False)

    def label_cells(self) -> Tensor:
        """(contexts, rows, width): what a decoder reads."""
        return self._layers.read(self._state, label_only=True)[:, :, 0]


def _by_width(features: Features) -> list[Tensor]:
    if isinstance(features, Tensor):
        return [features]
    runs = itertools.groupby(features, key=lambda context: context.shape[1])
    return [torch.stack(list(run)) for _, run in runs]


def _batch_shape(
    network: Network, groups: list[Tensor], lengths: Tensor | None, shortest: int
) -> BatchShape:
    # The C kernel trusts these numbers, and would read past its arrays if they were wrong.
    contexts, rows = sum(map(len, groups)), groups[0].shape[1]
    if any(x.shape[1] != rows for x in groups):
        raise ValueError("All contexts of a batch must be padded to the same number of rows.")
    if lengths is not None:
        if lengths.shape != (contexts,) or lengths.is_floating_point():
            raise ValueError(f"lengths must be {contexts} integers, one for each context.")
        if not all(shortest <= length <= rows for length in lengths.tolist()):
            raise ValueError(f"lengths must lie between {shortest} and the {rows} rows given.")
        lengths = lengths.to(network.runtime.device, torch.int32).contiguous()
    sizes = tuple(Group(len(x), network.cell_count(x.shape[2])) for x in groups)
    return BatchShape(sizes, rows, lengths)
