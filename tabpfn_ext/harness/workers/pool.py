"""The workers of one run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from tabpfn_ext.harness.definitions import Job
from tabpfn_ext.harness.workers.process import available_cores
from tabpfn_ext.harness.workers.protocol import Fold, Loaded
from tabpfn_ext.harness.workers.worker import Worker
from tabpfn_ext.results.outcome import Outcome


class WorkerLost(ConnectionError):
    """A worker's machine has gone. The fold is not at fault, and may run elsewhere."""


class FoldRunner(Protocol):
    """A worker, on this machine or on another."""

    def wait_until_ready(self) -> bool: ...
    def load(self, job: Job) -> Loaded: ...
    def run_fold(self, job: Job, fold: Fold, timeout: float | None) -> Outcome: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class Pool:
    workers: Sequence[FoldRunner]
    local: Worker  # on the machine that has the run's files, which may lack the workers' GPUs

    def prepare(self, job: Job) -> tuple[Job, list[str]]:
        has_the_device = self.local in self.workers or job.device == "cpu"
        prepared, notes = self.local.prepare(job if has_the_device else replace(job, device="auto"))
        return replace(prepared, device=job.device), notes

    def close(self) -> None:
        for worker in [*self.workers, self.local]:
            worker.close()


@contextmanager
def local_pool(size: int, max_cores: int | None) -> Iterator[Pool]:
    """Divide this machine's cores among `size` workers."""
    share = max(1, available_cores() // size)
    workers = [Worker(min(share, max_cores or share), position, size) for position in range(size)]
    pool = Pool(workers, workers[0])
    try:
        yield pool
    finally:
        pool.close()
