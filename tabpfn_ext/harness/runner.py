"""Carrying out a request: units go to workers, and their results to disk."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from typing import Any, Protocol

from tabpfn_ext.datasets.benchmarks import TaskSpec
from tabpfn_ext.datasets.names import unknown_name
from tabpfn_ext.harness.plugins import Registry
from tabpfn_ext.harness.request import Request
from tabpfn_ext.harness.runs import Run, open_runs
from tabpfn_ext.harness.startup import Startup
from tabpfn_ext.harness.task_tables import TaskTables
from tabpfn_ext.harness.units import Unit
from tabpfn_ext.harness.workers.pool import FoldRunner, Pool, local_pool
from tabpfn_ext.harness.workers.protocol import pack_frame
from tabpfn_ext.harness.workers.scheduler import schedule
from tabpfn_ext.results.columns import Metric, ResultRow
from tabpfn_ext.results.metrics import BUILTIN_METRICS, DEFAULT_METRICS
from tabpfn_ext.results.outcome import Outcome
from tabpfn_ext.results.rows import make_row
from tabpfn_ext.results.run_folder import RunFolder
from tabpfn_ext.results.scoreboard import Scoreboards


class Display(Protocol):
    say: Callable[[str], None]  # shows a note, unless it has been shown before

    def start(self, n_units: int) -> None: ...
    def skip(self, n_units: int) -> None: ...
    def advance(self, row: ResultRow) -> None: ...


class Runner:
    """`rows` holds the request's results so far, resumed ones included."""

    def __init__(self, request: Request, registry: Registry, display: Display) -> None:
        self.rows: list[ResultRow] = []
        self._request, self._registry, self._display = request, registry, display
        self._metrics = BUILTIN_METRICS | registry.metrics
        self._scoreboards = Scoreboards(request.out_dir / "results.csv")
        self._tables = TaskTables(request.data_dir, display.say)
        self._tasks = [task for task in request.benchmark.tasks if request.folds_of(task)]
        self._types: dict[str, str] = {}  # classification or regression, by the task's name

    def run(self) -> None:
        request, say = self._request, self._display.say
        earlier = RunFolder.find_all(request.out_dir) if request.resume else []
        startup = Startup(request, self._survey_tasks(), earlier, say)
        with self._pool() as pool:
            # Every variant starts before any folder is made, so a mistake leaves nothing behind.
            variants = startup.start_all(pool)
            runs = [run for each in variants for run in open_runs(each, request, earlier, say)]
            for run in runs:  # a killed run may have finished folds that it never listed
                for scores, rows in run.earlier_rows.items():
                    self._scoreboards.add(scores, rows)
            try:
                self._perform_all(runs, pool)
            finally:
                self._scoreboards.write()

    def _survey_tasks(self) -> dict[str, list[str]]:
        """Find each task's type and check its metrics. Return the tasks' names by type."""
        names = defaultdict(list)
        for task in self._tasks:
            task_type = self._types[task.name] = self._tables.type_of(task)
            names[task_type].append(task.name)
            fitting = [name for name, metric in self._metrics.items() if task_type in metric.types]
            for name in task.metrics or ():
                if name not in fitting and task.name not in self._tables.errors:
                    raise unknown_name(f"{task_type} metric", name, fitting)
        return names

    def _pool(self) -> AbstractContextManager[Pool]:
        request, cores = self._request, self._request.constraint.cores
        if request.ray_address is None:
            return closing(local_pool(min(request.workers or 1, request.max_units), cores))
        from tabpfn_ext.harness.workers.ray_pool import ray_pool

        return ray_pool(request.ray_address, request.workers, cores, request.devices != {"cpu"})

    def _perform_all(self, runs: list[Run], pool: Pool) -> None:
        plan = [
            (task, own)
            for task in self._tasks
            if (own := [run for run in runs if run.job.type == self._types[task.name]])
        ]
        self._display.start(sum(len(own) * len(self._request.folds_of(task)) for task, own in plan))
        backlog = (unit for task, own in plan for unit in self._units_left(task, own))
        with closing(schedule(backlog, pool.workers, self._perform)) as results:
            for result in results:
                if result:
                    self._record(*result)
                self._scoreboards.write_if_due()

    def _units_left(self, task: TaskSpec, runs: list[Run]) -> Iterator[Unit]:
        for unit in self._units(task, runs):
            if row := unit.run.finished_row(*unit.key):
                self.rows.append(row)
                self._display.skip(1)
            elif unit.table:
                yield unit
            else:
                self._record(unit, Outcome(error=self._tables.errors[task.name]))

    def _units(self, task: TaskSpec, runs: list[Run]) -> list[Unit]:
        folds, table = self._request.folds_of(task), self._tables.load(task)
        if not table:
            return [Unit(run, task, fold, None) for run in runs for fold in folds]
        for run in runs:
            run.refuse_other_table(task, table)
        if absent := [fold for fold in folds if fold >= table.n_folds]:
            self._display.say(f"{task.name}: folds from {absent[0]} on do not exist; skipped.")
            self._display.skip(len(absent) * len(runs))
        features = pack_frame(table.features)
        present = [fold for fold in folds if fold not in absent]
        # The runs take turns on each fold, forwards and backwards, so that a change in the
        # machine's load falls on all of them alike.
        return [
            Unit(run, task, fold, table, features)
            for fold in present
            for run in (reversed(runs) if fold % 2 else runs)
        ]

    def _perform(self, worker: FoldRunner, unit: Unit) -> Outcome:
        return worker.run_fold(unit.run.job, unit.model_input(), self._request.timeout)

    def _record(self, unit: Unit, outcome: Outcome) -> None:
        metrics = self._metrics_of(unit)
        row = make_row(unit.columns(), outcome, unit.truth(), metrics)
        folder = unit.run.folder.store(
            unit.task.folder_name,
            unit.fold,
            self._metadata(unit, metrics) | {"row": row},
            unit.files(outcome),
            outcome.log or outcome.error,
        )
        self._scoreboards.add(unit.run.folder.scores, [row])
        self.rows.append(row)
        self._display.advance(row)
        self._registry.notify(row, folder)

    def _metrics_of(self, unit: Unit) -> list[Metric]:
        if not unit.table:
            return []
        names = [*(unit.task.metrics or DEFAULT_METRICS[unit.table.type]), *self._registry.metrics]
        names += ["auc_ovr"] if unit.table.type == "multiclass" else []
        metrics = (self._metrics[name] for name in dict.fromkeys(names))
        return [metric for metric in metrics if unit.run.job.type in metric.types]

    def _metadata(self, unit: Unit, metrics: list[Metric]) -> dict[str, Any]:
        """AMLB's description of a fold."""
        return {
            "framework": unit.run.job.framework,
            "framework_params": unit.run.job.params,
            "framework_version": unit.run.identity["version"],
            "name": unit.task.name,
            "fold": unit.fold,
            "type": unit.run.job.type,
            "type_": unit.table.type if unit.table else None,
            "metric": metrics[0].name if metrics else None,
            "metrics": [metric.name for metric in metrics],
            "seed": unit.run.job.seed,
            "cores": self._request.constraint.cores,
            "max_runtime_seconds": self._request.constraint.max_runtime_seconds,
            "job_timeout_seconds": self._request.timeout,
        }
