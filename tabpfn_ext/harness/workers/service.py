"""The inside of a worker: it answers its host's requests, one at a time."""

import gc
import io
import pkgutil
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import asdict, replace
from functools import lru_cache
from multiprocessing.connection import Connection
from typing import Any

from tabpfn_ext.datasets.constraints import NO_TIME_LIMIT
from tabpfn_ext.harness.definitions import Framework, Hardware, Job
from tabpfn_ext.harness.plugins import Registry
from tabpfn_ext.harness.workers.fitting import build_model, run_fold
from tabpfn_ext.harness.workers.protocol import Fold, receive, send, unpack_frame, unpack_job

_unpack_latest_frame = lru_cache(maxsize=1)(unpack_frame)


class Operations:
    """Each public method is a request that a host can make."""

    def __init__(self) -> None:
        self._registry = Registry()
        self._hardware: dict[str, Hardware] = {}  # by the job's device

    def prepare(self, job: dict[str, Any]) -> dict[str, Any]:
        settings, framework = self._unpack(job)
        framework.check_type(settings.type)
        return asdict(framework.prepare(settings))

    def load(self, job: dict[str, Any]) -> dict[str, Any]:
        settings, framework = self._unpack(job)
        hardware = self._hardware[settings.device] = framework.load(settings)
        build_model(framework, settings)  # pays for imports, and refuses unknown params
        gc.freeze()  # a collection that went through the libraries' objects would upset timings
        return {
            "device": hardware.device,
            "device_name": hardware.name,
            "engine": hardware.engine,
            "precision": hardware.precision,
            "cores": settings.cores,
            "workers": settings.workers_on_device(hardware.count),
        }

    def fold(self, job: dict[str, Any], blob: bytes, **rows: Any) -> dict[str, Any]:
        settings, framework = self._unpack(job)
        fold, hardware = Fold(blob, **rows), self._hardware[settings.device]
        settings = replace(settings, time_limit=fold.seconds_to_fit(settings.max_runtime_seconds))
        features = _unpack_latest_frame(blob)
        hardware.take_peak_mb()
        answers, columns = run_fold(
            build_model(framework, settings), features, fold, hardware.synchronize
        )
        gc.collect()  # other frameworks take their turns now, and need the model's memory
        columns["peak_memory_mb"] = hardware.take_peak_mb()
        return {"answers": answers.tolist(), "columns": columns}

    def call(self, function: str, **arguments: Any) -> Any:
        """Run `module:name` for a host whose own interpreter cannot import it."""
        return pkgutil.resolve_name(function)(**arguments)

    def _unpack(self, packed: dict[str, Any]) -> tuple[Job, Framework]:
        job = unpack_job(packed)
        if job.max_runtime_seconds == NO_TIME_LIMIT:  # as AMLB passes it on
            job = replace(job, max_runtime_seconds=None)
        return job, self._registry.framework(job.framework)


def serve(host: Connection) -> None:
    operations = Operations()
    with suppress(EOFError, ConnectionError):
        while True:
            request, blob = receive(host)
            send(host, answer(operations, request | ({"blob": blob} if blob else {})))


def answer(operations: Operations, request: dict[str, Any]) -> dict[str, Any]:
    op, log, notes = request.pop("op"), io.StringIO(), []
    try:
        with ExitStack() as stack:
            if op == "fold":
                stack.enter_context(redirect_stdout(log))
                stack.enter_context(redirect_stderr(log))
            else:  # downloads and training show their progress, but the host says the warnings
                notes = stack.enter_context(warnings_as_notes())
            value = getattr(operations, op)(**request)
        return {"value": value, "log": log.getvalue(), "notes": notes}
    except Exception as error:
        return {
            "error": f"{type(error).__name__}: {error}",
            "log": log.getvalue() + traceback.format_exc(),
            "is_refusal": isinstance(error, ValueError | TypeError),
            # torch reports exhausted memory, and every fault of a GPU, as a RuntimeError.
            "may_lack_memory": isinstance(error, MemoryError | RuntimeError),
        }


@contextmanager
def warnings_as_notes() -> Iterator[list[str]]:
    """Collect the text of warnings in place of printing them.

    `warnings.catch_warnings` would also undo the filters that libraries set when they are imported.
    """
    notes: list[str] = []
    show = warnings.showwarning
    warnings.showwarning = lambda message, *_where, **_options: notes.append(str(message))
    try:
        yield notes
    finally:
        warnings.showwarning = show
