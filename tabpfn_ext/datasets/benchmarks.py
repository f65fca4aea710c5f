"""Turning a benchmark's name, file or OpenML address into a list of tasks."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tabpfn_ext.datasets.names import safe_name, unknown_name
from tabpfn_ext.datasets.tasks import (
    MAX_FOLDS,
    FileSource,
    OpenMLSource,
    TaskSpec,
    with_unique_folders,
)
from tabpfn_ext.files import shipped_folder

__all__ = ["BUILTIN_DIR", "Benchmark", "TaskSpec", "builtin_benchmarks", "load_benchmark"]

BUILTIN_DIR = shipped_folder("benchmarks")
CONSTRAINTS_FILE = BUILTIN_DIR / "constraints.yaml"


@dataclass(frozen=True)
class Benchmark:
    """A named list of tasks. The name is safe as one path component."""

    name: str
    tasks: tuple[TaskSpec, ...]

    def select(self, names: Iterable[str]) -> "Benchmark":
        """Keep the named tasks, ignoring case; no names keep them all."""
        by_name = {task.name.casefold(): task for task in self.tasks}
        chosen = {}
        for name in names:
            if name.casefold() not in by_name:
                raise unknown_name("task", name, (task.name for task in self.tasks))
            chosen[name.casefold()] = by_name[name.casefold()]
        return replace(self, tasks=tuple(chosen.values())) if chosen else self


def builtin_benchmarks() -> dict[str, Path]:
    """Return the suites that ship with the package, by name."""
    files = sorted(BUILTIN_DIR.glob("*.yaml"))
    return {path.stem: path for path in files if path != CONSTRAINTS_FILE}


def load_benchmark(
    reference: str, *, registered: Mapping[str, Path], folds: int | None = None, **options: Any
) -> Benchmark:
    """Resolve a registered name, a YAML file, openml/t/N, openml/s/N or a table's file.

    No table is read yet. `folds` and the `options`, those of TableOptions, are for a table's file.
    """
    known = {name.casefold(): name for name in registered}.get(reference.casefold())
    address = re.fullmatch(r"openml/(t(?=/\d+$)|s)/([\w-]+)", reference)
    path = Path(registered[known] if known else reference).expanduser()

    if not address and not path.is_file():
        if reference.startswith("openml/"):
            raise ValueError(f"Write {reference!r} as openml/t/N, a task, or openml/s/N, a suite.")
        if path.suffix or len(path.parts) > 1:
            raise ValueError(f"There is no file {path}.")
        raise unknown_name("benchmark", reference, registered)
    if not address and path.suffix.lower() not in (".yaml", ".yml"):
        if folds is not None and not 1 <= folds <= MAX_FOLDS:
            raise ValueError(f"--folds takes a number from 1 to {MAX_FOLDS}, not {folds}.")
        name = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
        task = TaskSpec(name, name, None, FileSource((path.absolute(),)), folds, **options)
        return Benchmark(safe_name(name), with_unique_folders([task]))
    for option in (name for name, value in (options | {"folds": folds}).items() if value):
        raise ValueError(f"--{option} is for a table's file; in a suite, use the key `{option}`.")
    if address:
        return _openml_benchmark(*address.groups())
    from tabpfn_ext.datasets.suite_files import read_suite  # AMLB's interpreter has no pydantic

    name = safe_name(known or path.stem)
    return Benchmark(name, with_unique_folders(read_suite(path, name)))


def _openml_benchmark(kind: str, identifier: str) -> Benchmark:
    from tabpfn_ext.datasets.openml_tables import suite_task_names, task_names

    try:
        names = task_names(int(identifier)) if kind == "t" else suite_task_names(identifier)
    except ConnectionError as error:
        raise ValueError(str(error)) from error
    tasks = (
        TaskSpec(name, f"openml.org/t/{task_id}", None, OpenMLSource(task_id))
        for task_id, name in names.items()
    )
    return Benchmark(f"openml_{kind}_{identifier}", with_unique_folders(tasks))
