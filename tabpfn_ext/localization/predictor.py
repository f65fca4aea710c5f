"""Answering many queries from many contexts, in batches and through a cache."""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tabpfn_ext.backbone.budget import Budget
from tabpfn_ext.backbone.classes import passes_needed
from tabpfn_ext.early_exit.heads import Heads
from tabpfn_ext.early_exit.rules import MIN_LAYER, local_depths, typical_depth
from tabpfn_ext.localization.contexts import LocalContexts, Plan, TrainingSet


class _Job(NamedTuple):
    """One context and its queries. Sorted, cached ones come first, before others push them out."""

    new: bool
    plan: Plan
    query_count: int
    context: int
    key: bytes


class ContextCache:
    """Drops the least recently used contexts beyond a byte limit, but never the last one."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.bytes = 0
        self._entries: OrderedDict[bytes, LocalContexts] = OrderedDict()

    def get(self, key: bytes) -> LocalContexts | None:
        if key in self._entries:
            self._entries.move_to_end(key)
        return self._entries.get(key)

    def put(self, key: bytes, context: LocalContexts) -> None:
        if key not in self._entries:
            self._entries[key] = context
            self.bytes += context.key_bytes
        while self.bytes > self._limit and len(self._entries) > 1:
            self.bytes -= self._entries.popitem(last=False)[1].key_bytes


class LocalPredictor:
    """With `heads`, each context runs only as deep as its own labels call for."""

    def __init__(self, training: TrainingSet, budget: Budget, heads: Heads | None = None) -> None:
        self.cache = ContextCache(budget.half)
        self._training = training
        self._budget = budget
        self._network = budget.network
        self._heads = heads
        self._columns = training.features.shape[1]

    def predict(
        self,
        rows: Tensor,
        context_of: Tensor,
        queries: Tensor,
        keep: bool,
        advance: Callable[[float], None] = lambda done: None,
    ) -> tuple[Tensor, Tensor]:
        """Return each query's probabilities and depth, given its context `rows[context_of[i]]`.

        With `keep`, the contexts go into the cache.
        """
        counts = self._training.class_counts(rows)
        plans = self._plans(rows, counts)
        sizes = context_of.bincount(minlength=len(rows)).tolist()
        queries_of = context_of.argsort(stable=True).split(sizes)
        result = torch.empty(len(queries), counts.shape[1], dtype=torch.float64)
        for jobs in self._batches(rows, plans, sizes):
            batch = [job.context for job in jobs]
            score = self._scorer(jobs, rows[batch], counts[batch], keep)
            # Shorter lists are padded with -1, whose answers are thrown away.
            padded = pad_sequence([queries_of[i] for i in batch], True, padding_value=-1)
            step = max(1, self._budget.queries(self._columns) // len(batch))
            for part in padded.split(step, dim=1):
                covered = self._training.cover_all_classes(score(queries[part]), counts[batch])
                result[part[part >= 0]] = covered[part >= 0]
                advance(int((part >= 0).sum()))
        return result, torch.tensor([plan.depth for plan in plans])[context_of]

    def _depths(self, counts: Tensor, is_local: bool) -> Tensor:
        depth = self._network.depth
        if self._heads is not None:
            if is_local:
                return local_depths(counts, self._heads.profile)
            # A whole table's AUC rests on the ranking within its one context, however pure.
            depth = typical_depth(self._heads.profile, min(MIN_LAYER, depth))
        return torch.full((len(counts),), depth)

    def _plans(self, rows: Tensor, counts: Tensor) -> list[Plan]:
        network = self._network
        depths = self._depths(counts, is_local=rows.shape[1] < len(self._training.labels))
        classes, varying = (counts > 0).sum(1), self._training.varying_columns(rows)
        columns = (varying + -varying % network.group_size).clamp_max(self._columns)
        return [
            Plan(depth, passes_needed(present, network.max_classes), used)
            if present > 1 and used
            else Plan(0, 1, 0)
            for depth, present, used in torch.stack([depths, classes, columns], 1).tolist()
        ]

    def _batches(self, rows: Tensor, plans: list[Plan], sizes: list[int]) -> Iterator[list[_Job]]:
        keys = (each.tobytes() for each in rows.numpy())
        jobs = sorted(
            _Job(self.cache.get(key) is None, plans[context], sizes[context], context, key)
            for context, key in enumerate(keys)
        )
        for (_, plan), alike in itertools.groupby(jobs, key=lambda job: (job.new, job.plan)):
            all_rows = rows.shape[1] * plan.class_groups * len(self._training.orders)
            while batch := list(
                itertools.islice(alike, self._budget.contexts(all_rows, plan.columns))
            ):
                yield batch

    def _scorer(
        self, jobs: list[_Job], rows: Tensor, counts: Tensor, keep: bool
    ) -> Callable[[Tensor], Tensor]:
        plan = jobs[0].plan
        if plan.depth == 0:
            return lambda queries: counts[:, None].double().expand(-1, queries.shape[1], -1)
        if jobs[0].new:
            contexts = LocalContexts.build(self._network, self._training, rows, plan)
            for index, job in enumerate(jobs if keep else []):
                self.cache.put(job.key, contexts.pick(index) if len(jobs) > 1 else contexts)
        else:
            contexts = LocalContexts.join([hit for job in jobs if (hit := self.cache.get(job.key))])
        decoder = self._heads.decoder(plan.depth) if self._heads else self._network.decoder
        return lambda queries: contexts.scores(queries, decoder)
