"""Putting a framework on the run's backbone, for the built-in frameworks and for plugins.

AMLB imports adapters too, and has no torch, so heavy imports happen inside the functions.
"""

from __future__ import annotations

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabpfn_ext.harness import memory
from tabpfn_ext.harness.definitions import Framework, Hardware, Job, Prepared

if TYPE_CHECKING:
    from tabpfn_ext.backbone.runtime import Runtime


def with_backbone(framework: Framework, *, heads: bool = True, engine: str = "") -> Framework:
    """Connect a framework that builds one of our estimators, alone or in a pipeline, to the run.

    The estimator gets the run's backbone, exit heads, device and seed, and its time limit unless
    it has one. It is warmed up outside any timing, and result rows identify its weights and engine.

    Pass `heads=False` if the estimator could exit early but never does, and name an `engine` if
    the layers do not run on ours.
    """
    return replace(
        framework,
        build=partial(_build, framework),
        prepare=partial(_prepare, framework, heads),
        load=partial(_load, framework, engine),
    )


def _build(framework: Framework, job: Job) -> Any:
    from tabpfn_ext.backbone.locate import file_sha256

    files = {role: path for role, path in job.files.items() if role in ("backbone", "heads")}
    for role, path in files.items():
        if file_sha256(Path(path)) != job.columns[f"{role}_sha256"]:
            raise ValueError(f"The {role} file {path} has changed since this run began.")
    seed = job.params.get("random_state", job.seed)
    # The run has its own progress bar.
    settings = {**files, "device": _device(job), "random_state": seed, "progress": False}
    model = framework.build(job)
    for estimator in _our_estimators(model):
        # Heads that were not at hand when the run began must not change its model later.
        own = {"heads": None, **settings} if files and not estimator.trains_heads else settings
        accepted = own.keys() & estimator.get_params(deep=False)
        estimator.set_params(**{name: own[name] for name in accepted})
        if _follows_the_time_limit(estimator):
            estimator.set_params(time_limit=job.time_limit)
    return model


def _follows_the_time_limit(estimator: Any) -> bool:
    params = estimator.get_params(deep=False)
    return "time_limit" in params and params["time_limit"] is None


def _prepare(framework: Framework, may_exit: bool, job: Job) -> Prepared:
    """Find the backbone and, if they are needed, its exit heads, which are trained on first use."""
    from tabpfn_ext.backbone.locate import resolve_backbone
    from tabpfn_ext.early_exit.store import ensure_heads, heads_at_hand

    # Building comes first, so that a mistyped param does not wait for a download or for training.
    estimators = _our_estimators(_build(framework, job))
    exiting = [each for each in estimators if may_exit and each.exits_early]
    backbone = resolve_backbone(
        job.backbone, "regression" if job.is_regression else "classification"
    )
    own = framework.prepare(job)
    files = {**own.files, "backbone": str(backbone.path)}
    columns = {**own.columns, "backbone": backbone.name, "backbone_sha256": backbone.sha256}
    if exiting and (exiting[0].trains_heads or heads_at_hand(exiting[0].heads, backbone)):
        heads = ensure_heads(backbone.path, _device(job), exiting[0].heads)
        files["heads"] = str(heads.path)
        columns |= {"heads_sha256": heads.sha256, "heads_tasks": heads.tasks}
    if job.max_runtime_seconds and any(map(_follows_the_time_limit, estimators)):
        columns["max_runtime_seconds"] = job.max_runtime_seconds  # since it changes the model
    return Prepared(files, columns)


def _load(framework: Framework, engine: str, job: Job) -> Hardware:
    """Predict on a toy table, so that no fold pays for loading, and bad params fail at once."""
    import torch

    from tabpfn_ext.backbone.budget import share_device
    from tabpfn_ext.harness.timing import warm_up

    torch.set_num_threads(job.cores)
    devices = len(_devices(job))
    share_device(job.workers_on_device(devices))
    framework.load(job)
    model = _build(framework, job)
    warm_up(model, job.is_regression)
    network = _our_estimators(model)[0]._network
    if network.engine_note and not engine:
        warnings.warn(network.engine_note, stacklevel=1)
    runtime = network.runtime
    return replace(
        hardware_of(runtime),
        precision=runtime.precision,
        count=devices,
        engine=engine or network.layers.name,
    )


def hardware_of(runtime: Runtime) -> Hardware:
    """Describe a torch device, with the means to time it and to measure its memory."""
    import torch

    def take_peak_mb() -> float:
        peak = torch.cuda.max_memory_allocated(runtime.device)
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(runtime.device)
        memory.take_peak_mb()  # which hands the host's freed memory back too
        return peak / 2**20 or math.nan  # none means that a library other than torch holds it

    hardware = Hardware(runtime.device.type, runtime.device_name, synchronize=runtime.synchronize)
    return replace(hardware, take_peak_mb=take_peak_mb) if hardware.device == "cuda" else hardware


def _our_estimators(model: Any) -> list[Any]:
    from tabpfn_ext.backbone.estimator import BackboneEstimator

    parts = [model, *model.get_params(deep=True).values()]
    if found := [part for part in parts if isinstance(part, BackboneEstimator)]:
        return found
    raise TypeError(f"with_backbone needs an estimator of tabpfn_ext, not {type(model).__name__}")


def _device(job: Job) -> str:
    devices = _devices(job)
    return devices[job.worker % len(devices)]


def _devices(job: Job) -> list[str]:
    """Unless the job names one device, the workers take turns among all GPUs that can run."""
    import torch

    from tabpfn_ext.backbone.runtime import resolve_runtime

    gpus = []
    if job.device in ("auto", "cuda") and torch.cuda.is_available():
        for index in range(torch.cuda.device_count()):
            with suppress(ValueError):  # torch has no kernels for this one
                gpus.append(str(resolve_runtime(f"cuda:{index}").device))
    return gpus or [str(resolve_runtime(job.device).device)]
