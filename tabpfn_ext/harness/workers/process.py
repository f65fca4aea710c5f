"""The host's handle on a worker process. Also loads in AMLB's interpreter."""

from __future__ import annotations

import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import psutil

from tabpfn_ext.harness.workers.protocol import Reply, WorkerError

PACKAGE_PARENT = Path(__file__).resolve().parents[3]
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
POLL_SECONDS = 0.2


class Process:
    """Runs requests in a child process, which is started when needed and replaced when lost."""

    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self.loaded: dict[str, Reply] = {}  # the models that the child has made ready
        self._python, self._environment = python, environment
        self._child: subprocess.Popen | None = None

    @property
    def is_running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def memory_bytes(self) -> int:
        with suppress(psutil.Error):
            return psutil.Process(self._child.pid).memory_info().rss if self._child else 0
        return 0

    def request(self, op: str, *arguments: Any, timeout: float | None = None) -> Reply:
        """Call one of the service's operations, and return its reply."""
        child = self._child or self._start()
        try:
            self._connection.send((op, *arguments))
            self._wait_for_reply(child, timeout)
            reply = self._connection.recv()
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                child.wait(1)  # let it end by itself, so that its exit status tells the cause
            self.stop()
            raise _death(child.returncode) from None
        except BaseException:
            self.stop()  # its late reply would be taken for the next request's
            raise
        if isinstance(reply, WorkerError):
            if reply.may_lack_memory:  # a process cannot be trusted after that
                self.stop()
            raise reply
        return reply

    def kill(self) -> None:
        """End the child at once. Safe while another thread waits for it."""
        if (child := self._child) and child.stdin:
            child.kill()
            child.stdin.close()  # its watcher now ends whatever the model started
            child.wait()

    def stop(self) -> None:
        """End the child, so that the next request starts a new one."""
        if self._child:
            self.kill()
            self._connection.close()
            self._child = None
            self.loaded.clear()

    def _start(self) -> subprocess.Popen:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [self._python, "-P", "-m", "tabpfn_ext.harness.workers", str(theirs.fileno())],
                stdin=subprocess.PIPE,  # never written: its closing tells that the host is gone
                stdout=2,
                pass_fds=[theirs.fileno()],
                env=self._environment,
                start_new_session=True,  # Ctrl-C is for the host alone
            )
        return self._child

    def _wait_for_reply(self, child: subprocess.Popen, timeout: float | None) -> None:
        started = time.monotonic()
        while not self._connection.poll(POLL_SECONDS):
            if child.poll() is not None:  # the model's own children may hold the pipe open
                raise EOFError
            if timeout is not None and time.monotonic() - started > timeout:
                raise WorkerError(f"TimeoutError: the fold was stopped after {timeout:g} seconds")


def process_environment(cores: int) -> dict[str, str]:
    environment = {
        # OpenMP's idle threads spin, and on a busy machine keep the working ones off the cores.
        "GOMP_SPINCOUNT": "5000",
        **os.environ,
        **dict.fromkeys(THREAD_VARIABLES, str(cores)),
    }
    if (PACKAGE_PARENT / "runbenchmark.py").exists():  # a checkout, which may not be installed
        paths = filter(None, [str(PACKAGE_PARENT), os.environ.get("PYTHONPATH")])
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    return environment


def available_cores() -> int:
    """Physical cores, within the limits of a container, a SLURM job and OMP_NUM_THREADS."""
    cores = joblib.cpu_count(only_physical_cores=True)
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(wanted) or cores) if wanted.isdecimal() else cores


def _death(status: int) -> WorkerError:
    if status >= 0:
        return WorkerError(f"WorkerDied: the worker exited with status {status}")
    message = f"WorkerDied: the worker was ended by signal {-status}"
    if status == -signal.SIGKILL:
        return WorkerError(f"{message}, as happens when memory runs out", may_lack_memory=True)
    return WorkerError(message)
