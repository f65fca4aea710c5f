"""The adapters' `setup` and `run` under AMLB: they hand each fold to one long-lived worker."""

from __future__ import annotations

import atexit
import logging
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import joblib
import numpy as np
from amlb import resources
from amlb.benchmark import BenchmarkTask
from amlb.data import DatasetType
from amlb.results import save_predictions
from amlb.utils import Namespace

from tabpfn_ext.amlb.environment import worker_python
from tabpfn_ext.amlb.host_dataset import read_fold, read_labels, read_our_fold
from tabpfn_ext.harness.definitions import BOTH_TYPES, Job
from tabpfn_ext.harness.workers.process import available_cores
from tabpfn_ext.harness.workers.protocol import WorkerError
from tabpfn_ext.harness.workers.worker import Worker
from tabpfn_ext.results.columns import FORMAT_VERSION, problem_of
from tabpfn_ext.results.identity import run_identity
from tabpfn_ext.results.metrics import auc_ovr

log = logging.getLogger("amlb.tabpfn_ext")

FOLD_WRITER = "tabpfn_ext.amlb.inputs:write_folds_for_amlb"


@dataclass(frozen=True)
class _Ready:
    """What `before_fold` leaves for `run`, which AMLB calls with only the data and the config."""

    task: BenchmarkTask
    worker: Worker
    job: Job


_amlb_task_setup = BenchmarkTask.setup
_prepared: dict[tuple, Job] = {}  # by framework, type of task and time limit
_next_fold: _Ready | WorkerError


def setup(framework: str) -> None:
    """Make the environment ready, and the weights and heads for the first type that works."""
    errors = []
    with closing(Worker(available_cores(), python=worker_python())) as worker:
        for task_type in BOTH_TYPES:
            try:
                _prepared_job(worker, framework, task_type, None)
                return
            except WorkerError as error:
                errors.append(error)
                if not error.is_refusal:
                    break
    log.error("%s cannot start. %s", framework, errors[0])  # AMLB would hide the cause
    raise errors[0]


def before_fold(task: BenchmarkTask) -> None:
    """Stand in for `BenchmarkTask.setup`, the last step before AMLB's clock starts.

    AMLB reads a task's files there, and has no hook through which to write them first. An error
    here would leave no result row, so it is kept for `run` to raise.
    """
    global _next_fold
    cores = available_cores()
    worker = _worker(min(task.task_config.cores, cores) if task.task_config.cores > 0 else cores)
    if _has_fold_files(task):
        suite = str(Path(task.benchmark.benchmark_path).absolute())
        framework = task.benchmark.framework_name
        if failure := _write_fold_files(worker, framework, suite, task._task_def.dataset.path):
            # AMLB needs no more than this of a dataset to get as far as `run`.
            kind = DatasetType[task._task_def.dataset["type"] or "binary"]
            task._dataset = SimpleNamespace(type=kind, release=lambda: None)
            _next_fold = failure
            return
    _amlb_task_setup(task)
    try:
        _next_fold = _Ready(task, worker, _loaded_job(worker, task))
    except WorkerError as error:
        _next_fold = error


def run(dataset: Any, config: Any) -> dict[str, Any]:
    """Write the fold's predictions, and return its extra result columns."""
    if isinstance(_next_fold, WorkerError):
        raise _next_fold
    task, job = _next_fold.task, _next_fold.job
    if _has_fold_files(task):
        fold, fingerprint = read_our_fold(dataset)
    else:
        fold, fingerprint = read_fold(dataset), ""
    outcome = _next_fold.worker.run_fold(job, fold, config.job_timeout_seconds)
    if outcome.log:
        log.info("%s", outcome.log)
    if outcome.error:
        raise WorkerError(outcome.error)

    answers, truth = np.array(outcome.answers), read_labels(dataset, dataset.test)
    save_predictions(
        dataset,
        config.output_predictions_file,
        predictions=answers if job.is_regression else answers.argmax(axis=1),
        truth=truth,
        probabilities=None if job.is_regression else answers,
        target_is_encoded=not job.is_regression,
        preview=False,
    )
    columns = run_identity(**job.columns) | outcome.columns
    columns |= {
        "benchmark": task.benchmark.benchmark_name,
        "data_fingerprint": fingerprint,
        "training_duration": outcome.columns["fit_seconds"],
        "predict_duration": outcome.columns["predict_seconds"],
        "models_count": outcome.columns.get("n_estimators", 1),
        "format_version": FORMAT_VERSION,
    }
    if columns["cores"] == joblib.cpu_count(only_physical_cores=True):
        # AMLB counts hyperthreads as cores. One thread on each physical core is the same machine,
        # so the row gets AMLB's count, and its times compare with those of AMLB's frameworks.
        columns["cores"] = max(columns["cores"], config.cores)
    if config.type_ == "multiclass":
        with suppress(ValueError):  # a fold with one class has none
            columns["auc_ovr"] = auc_ovr(truth, answers)
    return columns


@cache
def _worker(cores: int) -> Worker:
    worker = Worker(cores, python=worker_python())
    atexit.register(worker.close)
    return worker


def _loaded_job(worker: Worker, task: BenchmarkTask) -> Job:
    task_type = task._dataset.type.name
    if task_type == "timeseries":
        raise WorkerError("ValueError: forecasting time series is not supported.")
    seconds = task.task_config.max_runtime_seconds
    job = _prepared_job(worker, task.benchmark.framework_name, problem_of(task_type), seconds)
    needs_gpu = task.benchmark.constraint_name == "gpu" and job.device == "auto"
    job = replace(job, device="cuda" if needs_gpu else job.device, seed=task.task_config.seed or 0)
    hardware, notes, _ = worker.load(job)
    engine = hardware["engine"] and f"{job.framework} runs on the engine {hardware['engine']}."
    for note in filter(None, [*notes, engine]):
        _say_once(note)
    return job


def _prepared_job(worker: Worker, framework: str, task_type: str, seconds: int | None) -> Job:
    """Return the framework's job with its files, which are decided once for each type of task."""
    key = framework, task_type, seconds
    if key not in _prepared:
        definition, _ = resources.get().framework_definition(framework)
        given = Namespace.dict(resources.config()["f"] or Namespace())
        backbone, device = given.pop("backbone", "auto"), given.pop("device", "auto")
        params = {**Namespace.dict(definition)["params"], **given}
        job = Job(framework, params, 0, backbone, device, type=task_type)
        job, notes, _ = worker.prepare(replace(job, max_runtime_seconds=seconds))
        _prepared[key] = job
        for note in [*notes, f"{framework} is ready for {task_type}. {job.columns or ''}"]:
            _say_once(note)
    return _prepared[key]


@cache
def _say_once(note: str) -> None:
    log.info("%s", note)


def _has_fold_files(task: BenchmarkTask) -> bool:
    return "source" in task._task_def


@cache
def _write_fold_files(
    worker: Worker, framework: str, suite: str, fold_dir: str
) -> WorkerError | None:
    try:
        worker.request(
            framework, "call", FOLD_WRITER, suite, fold_dir, resources.config().input_dir
        )
    except WorkerError as error:
        return error
    return None
