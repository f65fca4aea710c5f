"""What the TabPFN adapters share. AMLB imports adapters too, so torch loads inside functions."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabpfn_ext.harness.definitions import Hardware, Job, Prepared

if TYPE_CHECKING:
    from tabpfn_ext.backbone.runtime import Runtime


def arguments(job: Job) -> dict[str, Any]:
    """The arguments of any of our classifiers. Files are named by their roles: backbone, heads."""
    from tabpfn_ext.backbone.locate import file_sha256

    for role, path in job.files.items():
        if file_sha256(Path(path)) != job.columns[f"{role}_sha256"]:
            raise ValueError(f"The {role} file {path} has changed since this run began.")
    return {"random_state": job.seed, **job.params, **job.files, "device": _device(job)}


def prepare_backbone(job: Job) -> Prepared:
    from tabpfn_ext.backbone.locate import resolve_backbone

    backbone = resolve_backbone(job.backbone)
    columns: dict[str, Any] = {"backbone": backbone.name, "backbone_sha256": backbone.sha256}
    return Prepared({"backbone": str(backbone.path)}, columns)


def prepare_heads(job: Job, build: Callable[[Job], Any]) -> Prepared:
    """Find the backbone and its exit heads, training those on first use."""
    from tabpfn_ext.early_exit.store import ensure_heads

    build(job)  # a mistyped param or device should not wait for the training
    backbone = prepare_backbone(job)
    heads = ensure_heads(backbone.files["backbone"], _device(job), job.params.get("heads", "auto"))
    return Prepared(
        {**backbone.files, "heads": str(heads.path)},
        {**backbone.columns, "heads_sha256": heads.sha256, "heads_tasks": heads.tasks},
    )


def warm_up(job: Job, build: Callable[[Job], Any]) -> Hardware:
    """Predict on a toy table, so that no fold pays for loading, and bad params fail at once."""
    import numpy as np
    import pandas as pd
    import torch

    torch.set_num_threads(job.cores)
    toy = pd.DataFrame(np.random.default_rng(0).normal(size=(32, 2)), columns=["a", "b"])
    build(job).fit(toy, np.arange(len(toy)) % 2).predict_proba(toy[:4])
    runtime = _runtime(job)
    shares_gpus = runtime.device.type == "cuda" and ":" not in job.device
    return Hardware(
        runtime.device.type,
        runtime.device_name,
        runtime.precision,
        torch.cuda.device_count() if shares_gpus else 1,
        runtime.synchronize,
    )


def _runtime(job: Job) -> Runtime:
    from tabpfn_ext.backbone.runtime import resolve_runtime

    return resolve_runtime(_device(job), job.params.get("precision", "auto"))


def _device(job: Job) -> str:
    """The job's device. Unless it names one GPU, the workers take turns among all."""
    import torch

    from tabpfn_ext.backbone.runtime import resolve_runtime

    device = resolve_runtime(job.device).device
    if device.type == "cuda" and ":" not in job.device:
        return f"cuda:{job.worker % torch.cuda.device_count()}"
    return str(device)
