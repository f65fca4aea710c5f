"""scikit-learn's random forest, the leaderboard's reference."""

from typing import Any

from tabpfn_ext.adapters import run, setup  # noqa: F401 (AMLB calls them)
from tabpfn_ext.harness.definitions import Hardware, Job


def build(job: Job) -> Any:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline

    from tabpfn_ext.tables.encoding import TableEncoder

    forest = RandomForestClassifier(**{"random_state": job.seed, **job.params})
    return make_pipeline(TableEncoder(), forest)


def load(job: Job) -> Hardware:
    """Fit a toy table, so that no fold pays for imports, and bad params fail at once."""
    import pandas as pd

    build(job).fit(pd.DataFrame({"a": range(32)}), [0, 1] * 16)
    return Hardware()
