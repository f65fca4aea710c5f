"""A worker: a share of one machine, where frameworks take turns. Also loads in AMLB's Python."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import psutil

from tabpfn_ext.harness.definitions import Job
from tabpfn_ext.harness.workers.process import Process, process_environment
from tabpfn_ext.harness.workers.protocol import Fold, Reply, WorkerError
from tabpfn_ext.results.outcome import Outcome


class Worker:
    """Keeps a process for each framework, of which one works at a time.

    Frameworks never share a process: torch and LightGBM, for one, crash together on macOS. Where
    memory is short, a process ends with its turn, and a new one loads the model for the next.
    """

    def __init__(
        self,
        cores: int,
        position: int = 0,
        workers: int = 1,
        python: str = sys.executable,
        environment: Mapping[str, str] | None = None,
        keeps_idle: bool = True,
    ) -> None:
        self._share: dict[str, Any] = {"cores": cores, "worker": position, "workers": workers}
        variables = process_environment(cores) | dict(environment or {})
        self._processes: dict[str, Process] = defaultdict(lambda: Process(python, variables))
        self._keeps_idle = keeps_idle
        self._closed = False

    def wait_until_ready(self) -> bool:
        return not self._closed

    def prepare(self, job: Job) -> Reply:
        return self.request(job.framework, "prepare", self._here(job))

    def load(self, job: Job) -> Reply:
        """Make the job's model ready, unless its process already has."""
        return self._take_turn(job.framework, lambda process: self._load(process, job))

    def run_fold(self, job: Job, fold: Fold, timeout: float | None) -> Outcome:
        """Return the fold's outcome. Neither `timeout` nor the timings include loading."""
        hardware: dict[str, Any] = {}
        started = time.perf_counter()

        def attempt(process: Process) -> Reply:
            nonlocal started
            # The model reports the precision that it used.
            hardware.update(self._load(process, job).value, precision="")
            started = time.perf_counter()
            return process.request("fold", self._here(job), fold, timeout=timeout)

        try:
            reply = self._take_turn(job.framework, attempt)
        except WorkerError as error:
            return Outcome([], hardware, time.perf_counter() - started, str(error), error.log)
        answers, columns = reply.value
        return Outcome(answers, hardware | columns, time.perf_counter() - started, log=reply.log)

    def request(self, framework: str, op: str, *arguments: Any) -> Reply:
        """Call one of the service's operations in a framework's process."""
        return self._take_turn(framework, lambda process: process.request(op, *arguments))

    def close(self) -> None:
        """End the worker at once and for good. Safe while another thread waits for it."""
        self._closed = True
        for process in list(self._processes.values()):
            process.kill()

    def _take_turn(self, framework: str, attempt: Callable[[Process], Reply]) -> Reply:
        """Let the framework's process work. The idle ones may never cost it its result."""
        if self._closed:
            raise WorkerError("CancelledError: the worker was closed")
        process = self._processes[framework]
        if not process.is_running:
            process.stop()  # it may have died while idle, which is no fold's fault
        idle = [each for each in self._processes.values() if each != process and each.is_running]
        held = self._share["workers"] * sum(each.memory_bytes for each in idle)
        has_room = self._keeps_idle and held < psutil.virtual_memory().available
        if idle and has_room:
            try:
                return attempt(process)
            except WorkerError as error:
                # The limit may be one that cannot be seen from here: a container's, or a GPU's.
                if self._closed or not error.may_lack_memory:
                    raise
        for each in idle:
            each.stop()
        result = attempt(process)
        if idle and has_room:  # it failed beside the idle ones, and succeeded alone
            self._keeps_idle = False
        return result

    def _load(self, process: Process, job: Job) -> Reply:
        key = repr((job.params, job.files, job.device, job.type))
        if key not in process.loaded:
            process.loaded[key] = process.request("load", self._here(job))
        return process.loaded[key]

    def _here(self, job: Job) -> Job:
        return replace(job, **self._share)
