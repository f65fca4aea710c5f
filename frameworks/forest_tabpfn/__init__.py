"""Base models, refined by TabPFN in the leaves of randomised trees."""

from typing import Any

from tabpfn_ext.adapters import run, setup  # noqa: F401 (AMLB calls them)
from tabpfn_ext.harness.definitions import BOTH_TYPES, Framework, Job

from ..pretrained import with_backbone


def build(job: Job) -> Any:
    from tabpfn_ext import ForestTabPFNClassifier, ForestTabPFNRegressor

    estimator = ForestTabPFNRegressor if job.is_regression else ForestTabPFNClassifier
    return estimator(**job.params)


FRAMEWORK = with_backbone(Framework("Forest-TabPFN", build, types=BOTH_TYPES))
