"""The inside of a worker: it answers its host's requests, one at a time."""

import gc
import io
import pkgutil
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from functools import lru_cache
from multiprocessing.connection import Connection
from typing import Any

from tabpfn_ext.datasets.constraints import NO_TIME_LIMIT
from tabpfn_ext.harness.definitions import Hardware, Job
from tabpfn_ext.harness.plugins import Registry
from tabpfn_ext.harness.workers.fitting import build_model, run_fold
from tabpfn_ext.harness.workers.protocol import Fold, Reply, WorkerError, unpack_frame

_unpack_latest_frame = lru_cache(maxsize=1)(unpack_frame)


class Operations:
    """Each public method is a request that a host can make."""

    def __init__(self) -> None:
        self._registry = Registry()
        self._hardware: dict[str, Hardware] = {}  # by the job's device

    def prepare(self, job: Job) -> Job:
        """Return the job with its files and their columns."""
        framework = self._registry.framework(job.framework)
        framework.check_type(job.type)
        if job.max_runtime_seconds == NO_TIME_LIMIT:  # as AMLB passes it on
            job = replace(job, max_runtime_seconds=None)
        return replace(job, **vars(framework.prepare(job)))

    def load(self, job: Job) -> dict[str, Any]:
        """Make the job's model ready, and return the result columns that say where it runs."""
        framework = self._registry.framework(job.framework)
        hardware = self._hardware[job.device] = framework.load(job)
        build_model(framework, job)  # pays for imports, and refuses unknown params
        gc.freeze()  # a collection that went through the libraries' objects would upset timings
        return {
            "device": hardware.device,
            "device_name": hardware.name,
            "engine": hardware.engine,
            "precision": hardware.precision,
            "cores": job.cores,
            "workers": job.workers_on_device(hardware.count),
        }

    def fold(self, job: Job, fold: Fold) -> tuple[list, dict[str, Any]]:
        """Return the test rows' answers, and the fold's result columns."""
        framework, hardware = self._registry.framework(job.framework), self._hardware[job.device]
        job = replace(job, time_limit=fold.seconds_to_fit(job.max_runtime_seconds))
        table = _unpack_latest_frame(fold.features)
        hardware.take_peak_mb()
        answers, columns = run_fold(build_model(framework, job), table, fold, hardware.synchronize)
        gc.collect()  # other frameworks take their turns now, and need the model's memory
        return answers.tolist(), columns | {"peak_memory_mb": hardware.take_peak_mb()}

    def call(self, function: str, *arguments: Any) -> Any:
        """Run `module:name` for a host whose own interpreter cannot import it."""
        return pkgutil.resolve_name(function)(*arguments)


def serve(host: Connection) -> None:
    operations = Operations()
    with suppress(EOFError, ConnectionError):
        while True:
            host.send(answer(operations, *host.recv()))


def answer(operations: Operations, op: str, *arguments: Any) -> Reply | WorkerError:
    log = io.StringIO()
    notes: list[str] = []
    try:
        with ExitStack() as stack:
            if op == "fold":
                stack.enter_context(redirect_stdout(log))
                stack.enter_context(redirect_stderr(log))
            else:  # downloads and training show their progress, but the host says the warnings
                stack.enter_context(warnings_as_notes(notes.append))
            value = getattr(operations, op)(*arguments)
        return Reply(value, notes, log.getvalue())
    except Exception as error:
        return WorkerError(
            f"{type(error).__name__}: {error}",
            log.getvalue() + traceback.format_exc(),
            is_refusal=isinstance(error, ValueError | TypeError),
            # torch reports exhausted memory, and every fault of a GPU, as a RuntimeError.
            may_lack_memory=isinstance(error, MemoryError | RuntimeError),
        )


@contextmanager
def warnings_as_notes(note: Callable[[str], None]) -> Iterator[None]:
    """Hand the text of each warning to `note`, in place of printing it.

    `warnings.catch_warnings` would also undo the filters that libraries set when they are imported.
    """
    show = warnings.showwarning
    warnings.showwarning = lambda message, *_where, **_options: note(str(message))
    try:
        yield
    finally:
        warnings.showwarning = show
