"""Answering many queries from many contexts: in batches, through a cache, within a budget."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.backbone.engine import Contexts
from tabpfn_ext.backbone.progress import Advance, ignore_progress
from tabpfn_ext.early_exit.heads import Heads
from tabpfn_ext.localization.contexts import LocalContexts
from tabpfn_ext.localization.exits import exit_depths
from tabpfn_ext.localization.members import Members
from tabpfn_ext.localization.routing import Job, Routing
from tabpfn_ext.localization.selector import Selection
from tabpfn_ext.localization.targets import Classes, Coding, Targets

PLANNED_CELLS = 2**22  # of the table that are looked at in one step, to find constant columns


class Answers(NamedTuple):
    values: np.ndarray  # (queries, slots, answer size), for the slots of `routing`
    depths: np.ndarray  # (queries, slots)
    routing: Routing

    def mean(self) -> np.ndarray:
        return self.routing.mean(self.values)


class _Shape(NamedTuple):
    """Jobs of one shape can share a batch."""

    rows: int
    columns: int  # those that vary in the context, rounded up to whole cells
    passes: int  # with none, the labels alone give the answer
    depth: int


class _Plan(NamedTuple):
    shape: _Shape
    columns: np.ndarray  # in the member's order


class _Cached(NamedTuple):
    plan: _Plan
    contexts: LocalContexts


class LocalPredictor:
    """Holds the training rows on the device. With `heads`, contexts may exit early."""

    def __init__(
        self,
        features: np.ndarray,
        targets: Targets,
        members: Members,
        budget: Budget,
        heads: Heads | None = None,
    ) -> None:
        self.targets = targets
        self._budget, self._network, self._heads = budget, budget.network, heads
        # A table too large for the budget stays on the host, and only its contexts travel.
        fits = features.nbytes <= budget.half
        self._device = self._network.runtime.device if fits else torch.device("cpu")
        self._features = torch.from_numpy(features).to(self._device)
        self._members = members.to(self._device)
        # A context larger than the whole cache counts as exactly filling it, and so is kept.
        limit = max(1, budget.half)
        self.cache: LRUCache[Job, _Cached] = LRUCache(
            limit, lambda cached: min(limit, cached.contexts.key_bytes)
        )

    def route(self, selection: Selection, queries: int) -> Routing:
        rows, columns = self._features.shape
        return Routing.of(selection, queries, (rows, columns), len(self._members.column_order))

    def predict(
        self,
        selection: Selection,
        queries: np.ndarray,
        *,
        keep: bool = False,
        answer_size: int | None = None,
        advance: Advance = ignore_progress,
    ) -> Answers:
        """Answer each query from its contexts.

        With `keep`, the contexts go into the cache. `answer_size` keeps so many leading numbers
        of each answer; by default, those of its estimate.
        """
        routing = self.route(selection, len(queries))
        slot_count, size = routing.job_of.shape[1], answer_size or self.targets.estimate_size
        job_of = torch.from_numpy(routing.job_of).flatten()
        counts = (job_of + 1).bincount(minlength=len(routing.jobs) + 1).tolist()
        slots_of = job_of.argsort(stable=True).split(counts)[1:]  # without the unused slots
        weights = torch.from_numpy(routing.weights).flatten()
        features = torch.from_numpy(queries).to(self._device)

        plans = self._plans(routing.jobs)
        values = torch.zeros(len(job_of), size, dtype=torch.float64)
        for batch in self._batches(routing.jobs, plans, counts[1:]):
            jobs, batch_plans = [routing.jobs[i] for i in batch], [plans[i] for i in batch]
            slots = pad_sequence([slots_of[i] for i in batch], batch_first=True, padding_value=-1)
            for part, answers in self._answer(jobs, batch_plans, slots, slot_count, features, keep):
                answered = part >= 0
                values[part[answered]] = answers[..., :size].expand(-1, part.shape[1], -1)[answered]
                advance(float(weights[part[answered]].sum()))
        depths = np.array([plan.shape.depth for plan in plans])[routing.job_of]
        return Answers(values.numpy().reshape(len(queries), slot_count, size), depths, routing)

    def _plans(self, jobs: list[Job]) -> list[_Plan]:
        plans = {job: cached.plan for job in jobs if (cached := self.cache.get(job))}
        new = sorted((job for job in jobs if job not in plans), key=lambda job: job.padded_length)
        for length, alike in itertools.groupby(new, key=lambda job: job.padded_length):
            step = max(1, PLANNED_CELLS // (length * self._features.shape[1]))
            while some := list(itertools.islice(alike, step)):
                plans.update(zip(some, self._plan_together(some), strict=True))
        return [plans[job] for job in jobs]

    def _plan_together(self, jobs: list[Job]) -> Iterator[_Plan]:
        rows, real = _padded_rows(jobs)
        features, labels = self._features[rows.to(self._device)], self.targets.labels[rows]
        varies = (features != features[:, :1]).any(1).cpu().numpy()
        passes = self.targets.passes(labels, real)
        depths = torch.full_like(passes, self._network.depth)
        if self._heads is not None and isinstance(self.targets, Classes):
            counts = self.targets.counts(labels, real)
            depths = exit_depths(counts, len(self._features), self._heads, self._network.depth)

        # Columns that are constant in a context, as is common in a neighbourhood, are left out,
        # as tabpfn leaves them out. The backbone takes columns in groups, and -1 fills the last.
        orders = self._members.column_order.numpy()
        for job, varying, count, depth in zip(
            jobs, varies, passes.tolist(), depths.tolist(), strict=True
        ):
            order = orders[job.member]
            columns = order[(varying & job.columns)[order]]
            if not (count and len(columns)):
                yield _Plan(_Shape(job.padded_length, 0, 0, 0), columns)
                continue
            columns = np.append(columns, [-1] * (-len(columns) % self._network.group_size))
            yield _Plan(_Shape(job.padded_length, len(columns), count, depth), columns.astype(int))

    def _batches(
        self, jobs: list[Job], plans: list[_Plan], query_counts: list[int]
    ) -> Iterator[list[int]]:
        """Group the jobs' numbers. Cached ones come first, before new ones can push them out."""
        kinds = [(job not in self.cache, plan.shape) for job, plan in zip(jobs, plans, strict=True)]
        order = sorted(range(len(jobs)), key=lambda job: (kinds[job], query_counts[job]))
        for (_, shape), alike in itertools.groupby(order, key=kinds.__getitem__):
            size = self._budget.contexts(shape.rows * max(1, shape.passes), shape.columns)
            while batch := list(itertools.islice(alike, size)):
                yield batch

    def _answer(
        self,
        jobs: list[Job],
        plans: list[_Plan],
        slots: Tensor,
        slots_per_query: int,
        queries: Tensor,
        keep: bool,
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Run one batch. Yield parts of its `slots` (jobs, queries), each with its answers."""
        shape = plans[0].shape
        rows, real = _padded_rows(jobs)
        member = torch.tensor([job.member for job in jobs])
        class_order = self._members.class_order[member]
        coding = self.targets.coding(self.targets.labels[rows], real, class_order, shape.passes)
        if not shape.passes:
            yield slots, coding.answers_without_backbone()
            return

        columns = torch.from_numpy(np.stack([plan.columns for plan in plans])).to(self._device)
        member = member.to(self._device)

        def view(table: Tensor, positions: Tensor) -> Tensor:
            return self._members.view(table, positions.to(self._device), columns, member)

        if jobs[0] in self.cache:
            contexts = LocalContexts.join([self.cache[job].contexts for job in jobs])
        else:
            contexts = self._run(view(self._features, rows), coding, real, shape.depth)
            for index, job in enumerate(jobs if keep else []):
                one = contexts.pick(index) if len(jobs) > 1 else contexts
                self.cache[job] = _Cached(plans[index], one)

        decoder = self._heads.decoder(shape.depth) if self._heads else self._network.rowwise_decoder
        step = max(1, self._budget.decoded_queries(shape.columns) // len(jobs))
        for part in slots.split(step, dim=1):
            shown = view(queries, part.clamp_min(0) // slots_per_query)
            yield part, coding.answers(contexts.logits(shown, (part >= 0).sum(1), decoder))

    def _run(self, features: Tensor, coding: Coding, real: Tensor, depth: int) -> LocalContexts:
        lengths = None if real.all() else real.sum(1)
        return LocalContexts(
            [
                Contexts(self._network, features, labels, lengths=lengths).finish(depth)
                for labels in coding.label_cells()
            ]
        )


def _padded_rows(jobs: list[Job]) -> tuple[Tensor, Tensor]:
    """The jobs' rows (jobs, padded length), filled up with each one's first row, and which are
    real."""
    lengths = np.array([len(job.rows) for job in jobs])
    real = np.arange(jobs[0].padded_length) < lengths[:, None]
    joined = np.concatenate([job.rows for job in jobs]).astype(np.int64)
    rows = joined[lengths.cumsum() - lengths, None].repeat(real.shape[1], axis=1)
    rows[real] = joined
    return torch.from_numpy(rows), torch.from_numpy(real)
