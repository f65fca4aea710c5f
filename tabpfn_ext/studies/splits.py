"""The tables and folds that the studies and the speed benchmark run on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabpfn_ext.datasets.benchmarks import Benchmark, TaskSpec, builtin_benchmarks, load_benchmark
from tabpfn_ext.datasets.loading import TableError, load_dataset
from tabpfn_ext.results.columns import problem_of
from tabpfn_ext.studies.setting import Record, Setting, console
from tabpfn_ext.tables.labels import subsample
from tabpfn_ext.tables.scores import macro_auc

SMALL_TABLE_ROWS = 1_000

SuiteTask = tuple[str, TaskSpec]


@dataclass(frozen=True)
class Split:
    key: Record  # suite, task, fold and fingerprint
    train: pd.DataFrame
    train_labels: np.ndarray
    test: pd.DataFrame
    test_labels: np.ndarray

    def with_rows(self, count: int, seed: int) -> "Split":
        rows = subsample(self.train_labels, count, seed)
        return replace(self, train=self.train.iloc[rows], train_labels=self.train_labels[rows])

    def with_queries(self, count: int, seed: int) -> "Split":
        rows = subsample(self.test_labels, count, seed)
        return replace(self, test=self.test.iloc[rows], test_labels=self.test_labels[rows])

    def auc(self, probabilities: np.ndarray) -> float:
        """ROC AUC; for several classes, macro one-vs-rest."""
        columns = np.searchsorted(np.unique(self.train_labels), self.test_labels)
        seen = np.isin(self.test_labels, self.train_labels)
        return macro_auc(np.where(seen, columns, -1), probabilities)


def chosen_tasks(setting: Setting, usual_suites: Sequence[str]) -> list[SuiteTask]:
    """The user's benchmarks, or else the usual suites. A task's name may be of any built-in one."""
    registered = builtin_benchmarks()
    names = dict.fromkeys([*usual_suites, *(registered if setting.tasks else ())])
    by_name: dict[str, SuiteTask] = {}
    for suite in setting.benchmarks or [load_benchmark(n, registered=registered) for n in names]:
        for task in suite.tasks:
            by_name.setdefault(task.name.casefold(), (suite.name, task))
    pool = Benchmark("", tuple(task for _, task in by_name.values()))
    return [by_name[task.name.casefold()] for task in pool.select(setting.tasks).tasks]


def splits(
    setting: Setting, tasks: Sequence[SuiteTask], small_folds: int = 1, large_folds: int = 1
) -> Iterator[Split]:
    """Yield each table's first folds. A missing table, or one of another type, is left out."""
    for suite, task in tasks:
        try:
            table = load_dataset(task, setting.data_dir)
        except TableError as error:
            console.print(f"Left out: {error}")
            continue
        if problem_of(table.type) != setting.backbone.task:
            console.print(f"Left out: {task.name} is a {table.type} table.")
            continue
        folds = small_folds if len(table.labels) <= SMALL_TABLE_ROWS else large_folds
        for fold in range(min(folds, task.folds or folds, table.n_folds)):
            train, test = table.split(fold)
            key = {"suite": suite, "task": task.name, "fold": fold}
            yield Split(
                key | {"data_fingerprint": table.fingerprint(fold)},
                table.features.iloc[train],
                table.labels[train],
                table.features.iloc[test],
                table.labels[test],
            )


def exit_splits(setting: Setting) -> Iterator[tuple[Split, int]]:
    """The early-exit paper's protocol, cross-validation, once for each seed."""
    size, tasks = setting.size, chosen_tasks(setting, ["pmlbmini", "large"])
    for split in splits(setting, tasks, size.small_folds, size.large_folds):
        for seed in range(size.repeats):
            yield replace(split, key={**split.key, "seed": seed}), seed


def localization_splits(setting: Setting) -> Iterator[tuple[Split, int]]:
    """The localization paper's protocol: the first fold, with other queries for each seed."""
    size = setting.size
    for split in splits(setting, chosen_tasks(setting, ["localization"])):
        for seed in range(size.repeats):
            sampled = split.with_queries(size.queries, seed)
            extra = {"seed": seed, "queries": len(sampled.test), "neighbors": size.neighbors}
            yield replace(sampled, key={**split.key, **extra}), seed
