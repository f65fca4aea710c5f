"""What plugins register, and what a framework is told. Also loads in AMLB's interpreter."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tabpfn_ext.harness import memory
from tabpfn_ext.machine import processor_name
from tabpfn_ext.results.columns import CLASSIFICATION, REGRESSION

BOTH_TYPES = (CLASSIFICATION, REGRESSION)


@dataclass(frozen=True)
class Job:
    """One framework's settings for one type of task, as a worker sees them."""

    framework: str
    params: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    backbone: str = "auto"
    device: str = "auto"
    files: dict[str, str] = field(default_factory=dict)  # `Prepared.files`, on this machine
    columns: dict[str, str | int] = field(default_factory=dict)  # `Prepared.columns`
    cores: int = 1
    worker: int = 0  # this worker's position among the machine's `workers`
    workers: int = 1
    type: str = CLASSIFICATION  # or REGRESSION
    max_runtime_seconds: int | None = None  # for each fold
    time_limit: float | None = None  # the part of those that is for `fit`, once the fold is known

    @property
    def is_regression(self) -> bool:
        return self.type == REGRESSION

    def workers_on_device(self, devices: int) -> int:
        """Count the workers on this one's device, when they take turns among so many."""
        return len(range(self.worker % devices, self.workers, devices))


@dataclass(frozen=True)
class Prepared:
    """Files that every worker needs, and the result columns that identify them."""

    files: dict[str, str] = field(default_factory=dict)
    columns: dict[str, str | int] = field(default_factory=dict)


@dataclass(frozen=True)
class Hardware:
    """Where and how a worker's models run."""

    device: str = "cpu"
    name: str = field(default_factory=processor_name)
    precision: str = ""
    count: int = 1  # the machine's workers take turns among so many devices
    synchronize: Callable[[], None] = lambda: None  # waits for queued work; ends each timing
    engine: str = ""  # which implementation runs the network, where there are several
    # Returns the device's peak memory since the last call, and hands freed memory back.
    take_peak_mb: Callable[[], float] = memory.take_peak_mb


@dataclass(frozen=True)
class Framework:
    """A model that can be benchmarked.

    `build` returns a new scikit-learn estimator for each fold: a classifier or a regressor, as
    `job.type` says. It only gets jobs of its `types`. `prepare` runs where the command was given
    and `load` in each worker; neither counts towards a fold's time, and what they pass to
    `warnings.warn` is said once in a run. `params` are Python literals.
    """

    name: str
    build: Callable[[Job], Any]
    params: Mapping[str, Any] = field(default_factory=dict)
    description: str = ""
    version: str = ""  # by default, that of the plugin's distribution
    prepare: Callable[[Job], Prepared] = lambda job: Prepared()
    load: Callable[[Job], Hardware] = lambda job: Hardware()
    types: tuple[str, ...] = (CLASSIFICATION,)

    def check_type(self, task_type: str) -> None:
        if task_type not in self.types:
            raise ValueError(f"{self.name} is for {self.types[0]} only, not for {task_type}.")


@dataclass(frozen=True)
class Suite:
    """A benchmark, defined in a YAML file."""

    name: str
    path: Path
