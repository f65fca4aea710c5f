"""The description of one task of a benchmark, and of where its table comes from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tabpfn_ext.datasets.names import safe_name

MAX_FOLDS = 100
TASK_TYPES = ("classification", "binary", "multiclass", "regression")
INPUT_FOLDER = "{input}"  # a path may begin with it; only the run knows which folder that is


@dataclass(frozen=True)
class BundledSource:
    """A table that ships with scikit-learn, or that we generate."""

    name: str


@dataclass(frozen=True)
class OpenMLSource:
    """An OpenML task, or a dataset that we split. With both ids, they must agree."""

    task_id: int | None = None
    data_id: int | None = None
    rows: int | None = None  # of the full table, to tell when an offline copy is a subset


@dataclass(frozen=True)
class FileSource:
    """One file, which we split; a training and a test file for each fold; or a folder of those."""

    paths: tuple[Path, ...]


@dataclass(frozen=True)
class UnsupportedSource:
    """A task that only AMLB can run. It fails by itself, and the rest of its suite runs."""

    reason: str


Source = BundledSource | OpenMLSource | FileSource | UnsupportedSource


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read and split a table: the command line's options, and a suite's keys."""

    target: str | int | None = None  # a name, or a position from 0
    type: str | None = None  # one of TASK_TYPES; None leaves it to the source or the target
    group: str | None = None  # the column whose rows share a fold, or "none"
    time: str | None = None  # the column by which training rows come before test rows
    drop: Sequence[str] = ()  # columns to leave out
    keep: Sequence[str] = ()  # columns that stay features, though they look like ids

    @property
    def ungrouped(self) -> bool:
        return (self.group or "").lower() == "none"


@dataclass(frozen=True)
class TaskSpec(TableOptions):
    """What to load and how to score it. None leaves a setting to the run."""

    name: str
    id: str
    suite: str | None  # the folder of its offline copy, if it can have one
    source: Source
    folds: int | None = None
    metrics: tuple[str, ...] | None = None
    folder_name: str = ""
    fold_dir: str | None = None  # where AMLB looks for fold files, with `{input}` unexpanded


def with_unique_folders(tasks: Iterable[TaskSpec]) -> tuple[TaskSpec, ...]:
    """Give each task a folder name of its own, even on a file system that ignores case."""
    named: dict[str, TaskSpec] = {}
    for position, task in enumerate(tasks, start=1):
        folder = safe_name(task.name)
        while folder.casefold() in named:
            folder += f"_{position}"
        named[folder.casefold()] = replace(task, folder_name=folder)
    return tuple(named.values())
