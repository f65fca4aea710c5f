"""Localized TabPFN, in all its variants."""

from functools import partial
from typing import Any

from tabpfn_ext.adapters import run, setup  # noqa: F401 (AMLB calls them)
from tabpfn_ext.harness.definitions import Job, Prepared

from .. import pretrained


def build(job: Job) -> Any:
    from tabpfn_ext import LETabPFNClassifier

    return LETabPFNClassifier(**pretrained.arguments(job))


def prepare(job: Job) -> Prepared:
    if job.params.get("early_exit"):
        return pretrained.prepare_heads(job, build)
    return pretrained.prepare_backbone(job)


load = partial(pretrained.warm_up, build=build)
