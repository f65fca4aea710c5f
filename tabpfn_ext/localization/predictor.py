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
from tabpfn_ext.early_exit.rules import local_depths
from tabpfn_ext.localization.contexts import LocalContexts, TrainingSet


class _Job(NamedTuple):
    """One context and its queries. Jobs that agree in the first three fields share a batch."""

    depth: int
    class_groups: int
    cached: bool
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

    def depths(self, rows: Tensor) -> Tensor:
        """Layers to run for each context; at 0, its class frequencies are the answer."""
        counts = self._training.class_counts(rows)
        depths = torch.full((len(rows),), self._network.depth)
        if self._heads is not None:
            depths = local_depths(counts, self._heads.profile)
        features = self._training.features
        varies = torch.tensor([bool((features[each] != features[each[0]]).any()) for each in rows])
        return depths * (varies & ((counts > 0).sum(1) > 1))

    def predict(
        self,
        rows: Tensor,
        context_of: Tensor,
        queries: Tensor,
        keep: bool,
        advance: Callable[[int], None] = lambda done: None,
    ) -> tuple[Tensor, Tensor]:
        """Return each query's probabilities and depth, given its context `rows[context_of[i]]`.

        With `keep`, the contexts go into the cache.
        """
        counts, depths = self._training.class_counts(rows), self.depths(rows)
        sizes = context_of.bincount(minlength=len(rows)).tolist()
        queries_of = context_of.argsort(stable=True).split(sizes)
        result = torch.empty(len(queries), counts.shape[1], dtype=torch.float64)
        for jobs in self._batches(rows, counts, depths, sizes):
            batch = [job.context for job in jobs]
            score = self._scorer(jobs, rows[batch], counts[batch], keep)
            # Shorter lists are padded with -1, whose answers are thrown away.
            padded = pad_sequence([queries_of[i] for i in batch], True, padding_value=-1)
            step = max(1, self._budget.queries(queries.shape[1]) // len(batch))
            for part in padded.split(step, dim=1):
                covered = self._training.cover_all_classes(score(queries[part]), counts[batch])
                result[part[part >= 0]] = covered[part >= 0]
                advance(int((part >= 0).sum()))
        return result, depths[context_of]

    def _batches(
        self, rows: Tensor, counts: Tensor, depths: Tensor, sizes: list[int]
    ) -> Iterator[list[_Job]]:
        jobs = []
        classes = (counts > 0).sum(1).tolist()
        for context, depth in enumerate(depths.tolist()):
            key = rows[context].numpy().tobytes()
            groups = passes_needed(classes[context], self._network.max_classes)
            cached = self.cache.get(key) is not None
            jobs.append(_Job(depth, groups, cached, sizes[context], context, key))
        # Cached contexts go first, before new ones push them out.
        jobs.sort(key=lambda job: (not job.cached, job))
        for (_, groups, _), alike in itertools.groupby(jobs, key=lambda job: job[:3]):
            all_rows = rows.shape[1] * groups * len(self._training.orders)
            size = self._budget.contexts(all_rows, self._training.features.shape[1])
            while batch := list(itertools.islice(alike, size)):
                yield batch

    def _scorer(
        self, jobs: list[_Job], rows: Tensor, counts: Tensor, keep: bool
    ) -> Callable[[Tensor], Tensor]:
        depth, groups, cached = jobs[0][:3]
        if depth == 0:
            return lambda queries: counts[:, None].double().expand(-1, queries.shape[1], -1)
        if cached:
            contexts = LocalContexts.join([hit for job in jobs if (hit := self.cache.get(job.key))])
        else:
            contexts = LocalContexts.build(self._network, self._training, rows, depth, groups)
            for index, job in enumerate(jobs if keep else []):
                self.cache.put(job.key, contexts.pick(index) if len(jobs) > 1 else contexts)
        decoder = self._heads.decoder(depth) if self._heads else self._network.decoder
        return lambda queries: contexts.scores(queries, decoder)
