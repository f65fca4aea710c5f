"""CatBoost with its defaults, the strongest rival that needs no tuning."""

from importlib.util import find_spec
from typing import Any

from tabpfn_ext.adapters import run, setup  # noqa: F401 (AMLB calls them)
from tabpfn_ext.harness.definitions import Job

from ..trees import tree_baseline


def build(job: Job) -> Any:
    if not find_spec("catboost"):
        raise ValueError("It needs an extra: pip install 'amlb-tabpfn[catboost]'")
    from catboost import CatBoostClassifier, CatBoostRegressor

    from .typed_tables import TypedClassifier, TypedRegressor

    quiet = {"verbose": False, "allow_writing_files": False}
    params = {"random_state": job.seed, "thread_count": job.cores, **quiet, **job.params}
    if job.is_regression:
        return TypedRegressor(CatBoostRegressor(**params), job.cores)
    return TypedClassifier(CatBoostClassifier(**params), job.cores)


FRAMEWORK = tree_baseline("CatBoost", build)
