"""The description of one task of a benchmark."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tabpfn_ext.datasets.names import safe_name
from tabpfn_ext.datasets.sources import Source

MAX_FOLDS = 100
TASK_TYPES = ("classification", "binary", "multiclass", "regression")


@dataclass(frozen=True)
class TaskSpec:
    """What to load and how to score it. None leaves a setting to the run."""

    name: str
    id: str
    suite: str | None  # the folder of its offline copy, if it can have one
    source: Source
    folds: int | None = None
    metrics: tuple[str, ...] | None = None
    folder_name: str = ""
    fold_dir: str | None = None  # where AMLB looks for fold files, with `{input}` unexpanded
    type: str | None = None  # one of TASK_TYPES; None leaves it to the source or the target
    group: str | None = None  # the column whose rows share a fold, or "none"
    time: str | None = None  # the column by which training rows come before test rows
    drop: tuple[str, ...] = ()  # columns to leave out
    keep: tuple[str, ...] = ()  # columns that stay features, though they look like ids


def with_unique_folders(tasks: Iterable[TaskSpec]) -> tuple[TaskSpec, ...]:
    """Give each task a folder name of its own, even on a file system that ignores case."""
    named: dict[str, TaskSpec] = {}
    for position, task in enumerate(tasks, start=1):
        folder = safe_name(task.name)
        while folder.casefold() in named:
            folder += f"_{position}"
        named[folder.casefold()] = replace(task, folder_name=folder)
    return tuple(named.values())
