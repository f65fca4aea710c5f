"""The tables and folds that the studies and the speed benchmark run on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabpfn_ext.datasets.benchmarks import Benchmark, TaskSpec, builtin_benchmarks, load_benchmark
from tabpfn_ext.datasets.loading import Dataset, TableError, load_dataset
from tabpfn_ext.results.columns import CLASSIFICATION, problem_of
from tabpfn_ext.studies.setting import Record, Setting, console
from tabpfn_ext.tables.labels import subsample
from tabpfn_ext.tables.scores import macro_auc

SMALL_TABLE_ROWS = 1_000
# The most that stock TabPFN v2 takes. The early-exit studies draw a sample from longer tables.
MAX_EXIT_ROWS = 10_000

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


def splits(
    setting: Setting, folds: dict[str, int], problem: str = CLASSIFICATION
) -> Iterator[Split]:
    """Yield the first folds of these suites' tables. Chosen tasks of other suites are skipped."""
    tasks = [each for each in _chosen_tasks(setting, list(folds)) if each[0] in folds or not folds]
    for suite, task, table in _loaded(setting, tasks, problem, required=False):
        yield from _first_folds(suite, task, table, folds.get(suite, 1))


def exit_splits(setting: Setting) -> Iterator[tuple[Split, int]]:
    """The early-exit paper's protocol, cross-validation, once for each seed."""
    size = setting.size
    for suite, task, table in _loaded(setting, _chosen_tasks(setting, ["pmlbmini", "large"])):
        folds = size.small_folds if len(table.labels) <= SMALL_TABLE_ROWS else size.large_folds
        for split in _first_folds(suite, task, table, folds):
            for seed in range(size.repeats):
                yield replace(split, key={**split.key, "seed": seed}), seed


def localization_splits(setting: Setting) -> Iterator[tuple[Split, int]]:
    """The localization paper's protocol: the first fold, with other queries for each seed."""
    size = setting.size
    for suite, task, table in _loaded(setting, _chosen_tasks(setting, ["localization"])):
        [split] = _first_folds(suite, task, table, 1)
        for seed in range(size.repeats):
            sampled = split.with_queries(size.queries, seed)
            extra = {"seed": seed, "queries": len(sampled.test), "neighbors": size.neighbors}
            yield replace(sampled, key={**split.key, **extra}), seed


def _chosen_tasks(setting: Setting, usual_suites: Sequence[str]) -> list[SuiteTask]:
    """The user's benchmark, or else the usual suites. A task's name may be of any built-in one."""
    if setting.benchmark is not None:
        suites = [setting.benchmark]
    else:
        registered = builtin_benchmarks()
        names = dict.fromkeys([*usual_suites, *(registered if setting.tasks else ())])
        suites = [load_benchmark(name, registered=registered) for name in names]
    by_name: dict[str, SuiteTask] = {}
    for suite in suites:
        for task in suite.tasks:
            by_name.setdefault(task.name.casefold(), (suite.name, task))
    pool = Benchmark("", tuple(task for _, task in by_name.values()))
    return [by_name[task.name.casefold()] for task in pool.select(setting.tasks).tasks]


def _loaded(
    setting: Setting,
    tasks: Sequence[SuiteTask],
    problem: str = CLASSIFICATION,
    required: bool = True,
) -> Iterator[tuple[str, TaskSpec, Dataset]]:
    """Load each table. One that is missing, or is of the other type, is named and left out."""
    usable = 0
    for suite, task in tasks:
        try:
            table = load_dataset(task, setting.data_dir)
        except TableError as error:
            console.print(f"Left out: {error}")
            continue
        if problem_of(table.type) != problem:
            console.print(f"Left out of {problem}: {task.name} is a {table.type} table.")
            continue
        usable += 1
        yield suite, task, table
    if required and not usable:
        raise ValueError("No classification table could be loaded, and the studies need one.")


def _first_folds(suite: str, task: TaskSpec, table: Dataset, count: int) -> Iterable[Split]:
    for fold in range(min(count, task.folds or count, table.n_folds)):
        train, test = table.split(fold)
        key = {"suite": suite, "task": task.name, "fold": fold}
        yield Split(
            {**key, "data_fingerprint": table.fingerprint(fold)},
            table.features.iloc[train],
            table.labels[train],
            table.features.iloc[test],
            table.labels[test],
        )
