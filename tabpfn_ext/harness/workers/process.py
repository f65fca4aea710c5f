"""The host's handle on a worker process. Also loads in AMLB's interpreter."""

from __future__ import annotations

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib

from tabpfn_ext.harness.definitions import Job
from tabpfn_ext.harness.workers.protocol import Fold, Loaded, pack_job, receive, send
from tabpfn_ext.results.outcome import Outcome

PACKAGE_PARENT = Path(__file__).resolve().parents[3]
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
POLL_SECONDS = 0.2


class WorkerError(ValueError):
    """A request failed. The message has the form `Type: reason`, and `log` has the traceback.

    A refusal is the framework's verdict on its settings, unlike a crash or a failed download.
    """

    def __init__(self, message: str, log: str = "", is_refusal: bool = False) -> None:
        super().__init__(message)
        self.log, self.is_refusal = log, is_refusal
        self.__notes__ = [f"In the worker:\n{log}"] if log else []  # printed with a traceback


class Worker:
    """Runs requests in a child process, which is started when needed and replaced when lost."""

    def __init__(
        self,
        cores: int,
        position: int = 0,
        workers: int = 1,
        python: str = sys.executable,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._share: dict[str, Any] = {"cores": cores, "worker": position, "workers": workers}
        self._python = python
        self._environment = {
            # OpenMP's idle threads spin, and on a busy machine keep the working ones off the cores.
            "GOMP_SPINCOUNT": "5000",
            **os.environ,
            **dict.fromkeys(THREAD_VARIABLES, str(cores)),
            **(environment or {}),
        }
        if (PACKAGE_PARENT / "runbenchmark.py").exists():  # a checkout, which may not be installed
            paths = filter(None, [str(PACKAGE_PARENT), os.environ.get("PYTHONPATH")])
            self._environment["PYTHONPATH"] = os.pathsep.join(paths)
        self._process: subprocess.Popen | None = None
        self._loaded: dict[str, Loaded] = {}
        self._framework = ""  # the one that the process has served
        self._closed = False

    def wait_until_ready(self) -> bool:
        return not self._closed

    def prepare(self, job: Job) -> tuple[Job, list[str]]:
        """Return the job with its files and their columns, and the framework's notes."""
        self._serve(job.framework)
        reply = self.request("prepare", job=self._pack(job))
        return replace(job, **reply["value"]), reply["notes"]

    def load(self, job: Job) -> Loaded:
        """Make the job's model ready, unless this process already has."""
        self._serve(job.framework)
        key = repr((job.params, job.files, job.device, job.type))
        if key not in self._loaded:
            reply = self.request("load", job=self._pack(job))
            self._loaded[key] = Loaded(reply["value"], reply["notes"])
        return self._loaded[key]

    def run_fold(self, job: Job, fold: Fold, timeout: float | None) -> Outcome:
        """Return the fold's outcome. Neither `timeout` nor the timings include loading."""
        hardware: dict[str, Any] = {}
        started = time.perf_counter()
        try:
            hardware = {
                **self.load(job).hardware,
                "precision": "",
            }  # the model reports what it used
            started = time.perf_counter()
            reply = self.request("fold", fold.features, timeout, job=self._pack(job), **fold.rows)
        except WorkerError as error:
            return Outcome([], hardware, time.perf_counter() - started, str(error), error.log)
        return Outcome(
            reply["value"]["answers"],
            {**hardware, **reply["value"]["columns"]},
            time.perf_counter() - started,
            log=reply["log"],
        )

    def request(
        self, op: str, blob: bytes = b"", timeout: float | None = None, **arguments: Any
    ) -> dict[str, Any]:
        """Call one of the service's operations, and return its reply."""
        if self._closed:
            raise WorkerError("CancelledError: the worker was closed")
        process = self._process or self._start()
        try:
            send(self._connection, {"op": op, **arguments}, blob)
            self._wait_for_reply(process, timeout)
            reply, _ = receive(self._connection)
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)  # let it end by itself, so that its exit status tells the cause
            self._discard()
            raise WorkerError(_cause_of_death(process.returncode)) from None
        except BaseException:
            self._discard()  # its late reply would be taken for the next request's
            raise
        if "error" in reply:
            if reply["retire"]:
                self._discard()
            raise WorkerError(reply["error"], reply["log"], reply["is_refusal"])
        return reply

    def close(self) -> None:
        """End the worker at once and for good. Safe while another thread waits for it."""
        self._closed = True
        _kill(self._process)

    def _serve(self, framework: str) -> None:
        """Drop a process that has died while idle, which is no fold's fault, or served another.

        Frameworks never share a process: torch and LightGBM, for one, crash together on macOS.
        """
        is_used = self._framework not in ("", framework)
        if self._process and (is_used or self._process.poll() is not None):
            self._discard()
        self._framework = framework

    def _pack(self, job: Job) -> dict[str, Any]:
        return pack_job(replace(job, **self._share))

    def _start(self) -> subprocess.Popen:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [self._python, "-P", "-m", "tabpfn_ext.harness.workers", str(theirs.fileno())],
                stdin=subprocess.PIPE,  # never written: its closing tells that the host is gone
                stdout=2,
                pass_fds=[theirs.fileno()],
                env=self._environment,
                start_new_session=True,  # Ctrl-C is for the host alone
            )
        return self._process

    def _wait_for_reply(self, process: subprocess.Popen, timeout: float | None) -> None:
        started = time.monotonic()
        while not self._connection.poll(POLL_SECONDS):
            if process.poll() is not None:  # the model's own children may hold the pipe open
                raise EOFError
            if timeout is not None and time.monotonic() - started > timeout:
                raise WorkerError(f"TimeoutError: the fold was stopped after {timeout:g} seconds")

    def _discard(self) -> None:
        _kill(self._process)
        self._connection.close()
        self._process = None
        self._loaded.clear()


def available_cores() -> int:
    """Physical cores, within the limits of a container, a SLURM job and OMP_NUM_THREADS."""
    cores = joblib.cpu_count(only_physical_cores=True)
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(wanted) or cores) if wanted.isdecimal() else cores


def _kill(process: subprocess.Popen | None) -> None:
    if process and process.stdin:
        process.kill()
        process.stdin.close()  # its watcher now ends whatever the model started
        process.wait()


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"WorkerDied: the worker exited with status {status}"
    hint = ", as happens when memory runs out" if status == -signal.SIGKILL else ""
    return f"WorkerDied: the worker was ended by signal {-status}{hint}"
