"""Giving each variant and seed its folder, and finding what earlier runs have finished."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path

from tabpfn_ext.datasets.benchmarks import TaskSpec
from tabpfn_ext.datasets.loading import Dataset
from tabpfn_ext.harness.definitions import Job
from tabpfn_ext.harness.request import Request
from tabpfn_ext.harness.startup import Started
from tabpfn_ext.harness.variants import described
from tabpfn_ext.results.columns import ResultRow, has_failed
from tabpfn_ext.results.csv_text import as_cell
from tabpfn_ext.results.identity import Record, unit_name
from tabpfn_ext.results.run_folder import RunFolder


@dataclass(frozen=True)
class Run:
    """One variant's part of a request, at one seed and on one type of task."""

    job: Job
    folder: RunFolder
    earlier_rows: dict[Path, list[ResultRow]]  # by scoreboard, from the runs that this one resumes

    @property
    def identity(self) -> Record:
        return self.folder.identity | self.job.columns

    def unit_name(self, task: TaskSpec, fold: int) -> str:
        return unit_name(self.identity, task.name, task.id, fold, task.metrics)

    def finished_row(self, unit: str, fingerprint: str) -> ResultRow | None:
        """Return the unit's earlier success on this table; without a fingerprint, on any."""
        for row in self._successes.get(unit, []):
            if fingerprint in ("", row["data_fingerprint"]):
                return row
        return None

    def refuse_other_table(self, task: TaskSpec, table: Dataset) -> None:
        """Stop a resumed run from holding folds of two different tables under one name."""
        for row in filterfalse(has_failed, self.earlier_rows.get(self.folder.scores, [])):
            if row["task"] != as_cell(task.name):
                continue
            fold = int(row["fold"])
            if fold >= table.n_folds or row["data_fingerprint"] != table.fingerprint(fold):
                raise ValueError(
                    f"Cannot resume {self.folder.path}: it used another table or split for "
                    f"{task.name}. Give the same data (check -i), or run without --resume."
                )

    @cached_property
    def _successes(self) -> dict[str, list[ResultRow]]:
        by_unit = defaultdict(list)
        for rows in reversed(self.earlier_rows.values()):
            for row in filterfalse(has_failed, rows):
                by_unit[row["unit"]].append(row)
        return by_unit


def open_runs(
    started: Started, request: Request, earlier: list[RunFolder], say: Callable[[str], None]
) -> Iterator[Run]:
    """Continue the latest matching folder for each seed, or make a new one."""
    say(_describe(started, request))
    weights = {task_type: job.columns for task_type, job in started.jobs.items()}
    files = {task_type: job.files for task_type, job in started.jobs.items()}
    for seed in request.seeds:
        identity = started.identity(request, seed)
        same = [folder for folder in earlier if not folder.differences(identity, weights)]
        if same:
            folder = same[-1].extended(weights, files)
        else:
            folder = RunFolder.create(request.out_dir, identity, weights, files)
            if request.resume:
                reason = _why_not(folder, earlier)
                say(f"{identity['framework']} has nothing to resume: {reason}.")
        earlier_rows = {other.scores: other.rows() for other in same}
        for job in started.jobs.values():
            yield Run(replace(job, seed=seed), folder, earlier_rows)


def _describe(started: Started, request: Request) -> str:
    backbones = (str(job.columns.get("backbone", "")) for job in started.jobs.values())
    shown = {
        "backbone": " and ".join(dict.fromkeys(backbones)),
        **{name: started.hardware[name] for name in ("device", "engine", "precision", "cores")},
        "seed" if len(request.seeds) == 1 else "seeds": " ".join(map(str, request.seeds)),
        "params": started.variant.params,
    }
    return f"{started.variant.framework.name} on {request.benchmark.name}: {described(**shown)}"


def _why_not(new: RunFolder, earlier: list[RunFolder]) -> str:
    """Name the settings in which the nearest earlier run differs."""
    candidates = [
        (differing, folder)
        for folder in reversed(earlier)
        if {"framework", "benchmark"}.isdisjoint(
            differing := folder.differences(new.identity, new.weights)
        )
    ]
    if not candidates:
        return "the output folder has no such run"
    differing, folder = min(candidates, key=lambda candidate: len(candidate[0]))
    return f"{folder.path.name} differs in {', '.join(differing)}"
