"""The workers of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from tabpfn_ext.harness.definitions import Job
from tabpfn_ext.harness.workers.process import available_cores
from tabpfn_ext.harness.workers.protocol import Fold, Reply
from tabpfn_ext.harness.workers.worker import Worker
from tabpfn_ext.results.outcome import Outcome


class WorkerLost(ConnectionError):
    """A worker's machine has gone. The fold is not at fault, and may run elsewhere."""


class FoldRunner(Protocol):
    """A worker, on this machine or on another."""

    def wait_until_ready(self) -> bool: ...
    def load(self, job: Job) -> Reply: ...
    def run_fold(self, job: Job, fold: Fold, timeout: float | None) -> Outcome: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class Pool:
    workers: Sequence[FoldRunner]
    local: Worker  # on the machine that has the run's files, which may lack the workers' GPUs

    def prepare(self, job: Job) -> Reply:
        has_the_device = self.local in self.workers or job.device == "cpu"
        reply = self.local.prepare(job if has_the_device else replace(job, device="auto"))
        return reply._replace(value=replace(reply.value, device=job.device))

    def close(self) -> None:
        for worker in [*self.workers, self.local]:
            worker.close()


def local_pool(size: int, max_cores: int | None) -> Pool:
    """Divide this machine's cores among `size` workers."""
    share = max(1, available_cores() // size)
    workers = [Worker(min(share, max_cores or share), position, size) for position in range(size)]
    return Pool(workers, workers[0])
