"""TabPFN on the leaves of randomised trees, with or without a boosted column."""

from typing import Any

from tabpfn_ext.adapters import run, setup  # noqa: F401 (AMLB calls them)
from tabpfn_ext.harness.definitions import BOTH_TYPES, Framework, Job

from ..pretrained import with_backbone


def build(job: Job) -> Any:
    from tabpfn_ext import ForestTabPFNClassifier, ForestTabPFNRegressor

    if job.is_regression:
        return ForestTabPFNRegressor(**job.params)
    # The base models alone use no exit heads, so their rows must not name any.
    heads = None if job.params.get("n_trees") == 0 else "auto"
    return ForestTabPFNClassifier(**{"heads": heads, **job.params})


FRAMEWORK = with_backbone(Framework("Forest-TabPFN", build, types=BOTH_TYPES))
