"""scikit-learn's random forest, the leaderboard's reference."""

from typing import Any

from tabpfn_ext.adapters import run, setup  # noqa: F401 (AMLB calls them)
from tabpfn_ext.harness.definitions import Job

from ..trees import tree_baseline


def build(job: Job) -> Any:
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
    from sklearn.pipeline import make_pipeline

    from tabpfn_ext.tables.encoding import TableEncoder
    from tabpfn_ext.tables.targets import ExtremeTargetScaler

    params = {"random_state": job.seed, **job.params}
    if not job.is_regression:
        return make_pipeline(TableEncoder(), RandomForestClassifier(**params))
    forest = TransformedTargetRegressor(
        RandomForestRegressor(**params), transformer=ExtremeTargetScaler(), check_inverse=False
    )
    return make_pipeline(TableEncoder(), forest)


FRAMEWORK = tree_baseline("RandomForest", build)
