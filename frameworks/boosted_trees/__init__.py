"""scikit-learn's boosted trees, cross-fitted: a baseline."""

from typing import Any

from tabpfn_ext.adapters import run, setup  # noqa: F401 (AMLB calls them)
from tabpfn_ext.harness.definitions import Job

from ..trees import tree_baseline


def build(job: Job) -> Any:
    from tabpfn_ext.forest.baseline import BoostedTreesClassifier, BoostedTreesRegressor

    estimator = BoostedTreesRegressor if job.is_regression else BoostedTreesClassifier
    return estimator(**{"random_state": job.seed, **job.params})


FRAMEWORK = tree_baseline("BoostedTrees", build)
