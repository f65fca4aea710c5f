"""Answering many queries from many contexts: in batches, through a cache, within a budget."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.backbone.engine import Contexts, Queries
from tabpfn_ext.backbone.progress import Advance, ignore_progress
from tabpfn_ext.contexts.cache import ContextCache
from tabpfn_ext.contexts.members import Member, draw_members
from tabpfn_ext.contexts.routing import Reading, Routing
from tabpfn_ext.contexts.selection import Selection
from tabpfn_ext.contexts.task import NO_LEVELS, Coding
from tabpfn_ext.contexts.training import Training
from tabpfn_ext.early_exit.heads import Heads


class Answers(NamedTuple):
    values: np.ndarray  # (queries, slots, answer size), for the slots of `routing`
    depths: np.ndarray  # (queries, slots)
    routing: Routing

    def mean(self, training: Training) -> np.ndarray:
        """Each query's answer from all of its contexts."""
        return self.routing.mean(training.task.completed(self.values, self.routing.lengths))


class Runner(Protocol):
    def predict(
        self,
        selection: Selection,
        queries: np.ndarray,
        levels: np.ndarray = NO_LEVELS,
        advance: Advance = ignore_progress,
    ) -> Answers:
        """Answer each query from each of its contexts, with a regressor's quantiles at `levels`."""


class Exit(NamedTuple):
    """Lets contexts stop before the last layer."""

    heads: Heads
    depth_of: Callable[[np.ndarray], int]  # is given a context's labels


class _Shape(NamedTuple):
    """Contexts of one shape can share a batch."""

    rows: int
    columns: int  # rounded up to whole cells
    passes: int  # with none, the labels alone give the answer
    depth: int


@dataclass
class _Context:
    reading: Reading
    member: Member
    columns: np.ndarray  # those that vary in the context, in the member's order
    coding: Coding
    shape: _Shape
    passes: list[Contexts] = field(default_factory=list)  # its KV caches, if it is kept


class ContextRunner:
    """A `Runner` on the backbone. With `keep`, the contexts that have run stay in a cache."""

    def __init__(
        self,
        training: Training,
        members: int,
        budget: Budget,
        keep: bool = True,
        early_exit: Exit | None = None,
    ) -> None:
        self._training, self.budget, self._network = training, budget, budget.network
        self._members = draw_members(members, training.levels, training.task.width, training.seed)
        self._keep, self._exit = keep, early_exit
        self._heads = early_exit.heads.on(self._network) if early_exit else None
        self.cache: ContextCache[_Context] = ContextCache(budget.cache_bytes)

    def predict(
        self,
        selection: Selection,
        queries: np.ndarray,
        levels: np.ndarray = NO_LEVELS,
        advance: Advance = ignore_progress,
    ) -> Answers:
        routing = Routing.of(selection, len(queries), self._training, len(self._members))
        contexts = dict(enumerate(map(self._context, routing.readings)))
        depths = np.array([context.shape.depth for context in contexts.values()])
        places = routing.queries_by_reading()
        values = np.zeros((*routing.weights.shape, self._training.task.width + len(levels)))
        for batch in list(self._batches(contexts, [len(asking) for asking, _ in places])):
            # Taken out, so that what a context builds is freed with its batch.
            alike, asking = [contexts.pop(i) for i in batch], [places[i][0] for i in batch]
            for index, part, answers in self._answer(alike, queries, asking, levels):
                answered = tuple(each[part] for each in places[batch[index]])
                values[answered] = answers
                advance(float(routing.weights[answered].sum()))
        return Answers(values, depths[routing.reading_of], routing)

    def _context(self, reading: Reading) -> _Context:
        if self._keep and (cached := self.cache.get(reading)):
            return cached
        member, task, rows = self._members[reading.member], self._training.task, reading.rows
        # A column that is constant in a context, as is common in a neighbourhood, is left out,
        # as tabpfn leaves it out.
        columns = member.column_order[reading.columns[member.column_order]]
        features = self._training.features[rows[:, None], columns]
        columns = columns[(features != features[0]).any(0)]
        coding = task.coding(rows, member.class_order, self._network)
        shape = _Shape(reading.padded_length, 0, 0, 0)
        if coding.label_cells and len(columns):
            width = len(columns) + -len(columns) % self._network.group_size
            depth = self._exit.depth_of(task.labels[rows]) if self._exit else self._network.depth
            shape = _Shape(reading.padded_length, width, len(coding.label_cells), depth)
        return _Context(reading, member, columns, coding, shape)

    def _batches(
        self, contexts: dict[int, _Context], query_counts: list[int]
    ) -> Iterator[list[int]]:
        """Group the contexts' numbers. Similar numbers of queries go together, to save padding."""
        kinds = [(not context.passes, context.shape) for context in contexts.values()]
        order = sorted(range(len(contexts)), key=lambda each: (kinds[each], query_counts[each]))
        for (_, shape), alike in itertools.groupby(order, key=kinds.__getitem__):
            size = self.budget.contexts(shape.rows * max(1, shape.passes), shape.columns)
            while batch := list(itertools.islice(alike, size)):
                yield batch

    def _answer(
        self,
        batch: list[_Context],
        queries: np.ndarray,
        asking: list[np.ndarray],
        levels: np.ndarray,
    ) -> Iterator[tuple[int, slice, np.ndarray]]:
        """Yield a context's place in the batch, a part of those `asking` it, and their answers."""
        if not batch[0].shape.passes:
            for index, context in enumerate(batch):
                yield index, slice(None), context.coding.answer_from_labels(levels)
            return
        by_pass = list(zip(*(context.passes for context in batch), strict=True))
        passes = [Contexts.join(each) for each in by_pass] or self._run(batch)
        for index, part, logits in self._logits(batch, passes, queries, asking):
            yield index, part, batch[index].coding.answers(logits, levels)

    def _run(self, batch: list[_Context]) -> list[Contexts]:
        """Send new contexts through the backbone, and offer them to the cache."""
        shape, table = batch[0].shape, self._training.features
        rows = [context.reading.rows for context in batch]
        features, lengths = _stacked(batch, table, rows, shape.rows)
        passes = []
        for cells in zip(*(context.coding.label_cells for context in batch), strict=True):
            labels = cells[0].new_zeros(len(batch), shape.rows)
            for padded, own in zip(labels, cells, strict=True):
                padded[: len(own)] = own
            contexts = Contexts(self._network, features, labels, lengths=lengths)
            passes.append(contexts.finish(shape.depth))
        if batch[0].coding.needs_calibration:
            for index, _, logits in self._logits(batch, passes, table, rows):
                batch[index].coding.calibrate(logits)
        for index, context in enumerate(batch if self._keep else []):
            alone = [each.pick(index) for each in passes] if len(batch) > 1 else passes
            size = sum(each.key_bytes for each in alone)
            self.cache.offer(context.reading, replace(context, passes=alone), size)
        return passes

    def _logits(
        self,
        batch: list[_Context],
        passes: list[Contexts],
        table: np.ndarray,
        asking: list[np.ndarray],
    ) -> Iterator[tuple[int, slice, list[Tensor]]]:
        """Yield a context's place, a part of those `asking` it, and each pass's logits for them."""
        shape, network = batch[0].shape, self._network
        decoder = self._heads.decoder(shape.depth) if self._heads else network.decoder
        step = max(1, self.budget.decoded_queries(shape.columns) // len(batch))
        for start in range(0, max(map(len, asking)), step):
            part = slice(start, start + step)
            rows = [each[part] for each in asking]
            features, lengths = _stacked(batch, table, rows, max(map(len, rows)))
            logits = []
            for contexts in passes:
                done = Queries(contexts, features, lengths).advance_to(shape.depth, final=True)
                logits.append(decoder.rowwise(done.label_cells()).cpu() / network.temperature)
            for index, own in enumerate(rows):
                if len(own):
                    yield index, part, [each[index, : len(own)] for each in logits]


def _stacked(
    batch: Sequence[_Context], table: np.ndarray, rows: list[np.ndarray], length: int
) -> tuple[Tensor, Tensor | None]:
    """Each context's view of its `rows`, padded to `length`, and the lengths if need be."""
    features = np.zeros((len(batch), length, batch[0].shape.columns), dtype=np.float32)
    for padded, context, own in zip(features, batch, rows, strict=True):
        padded[: len(own), : len(context.columns)] = context.member.view(
            table, own, context.columns
        )
    lengths = [len(own) for own in rows]
    return torch.from_numpy(features), torch.tensor(lengths) if min(lengths) < length else None
