"""Tables that the speed benchmark generates."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from tabpfn_ext.studies.splits import Split


def numeric_table(rows: int, queries: int, features: int) -> Split:
    informative = features // 2
    values, labels = make_classification(
        rows + queries,
        features,
        n_informative=informative,
        n_clusters_per_class=informative,
        random_state=0,
    )
    return cut(f"{rows:,} rows and {queries:,} queries", pd.DataFrame(values), labels, rows)


def mixed_table(rows: int, queries: int, regression: bool) -> Split:
    """Ten numbers with gaps, five categories and a date, with smooth and stepped signal."""
    random, count = np.random.default_rng(0), rows + queries
    x = random.standard_normal((10, count))
    codes = [random.integers(levels, size=count) for levels in (2, 3, 6, 12, 40)]
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(1_500, size=count), "D")
    smooth = np.sin(2 * x[0]) + x[1] * x[2] / 2 + np.tanh(x[3] + x[4])
    steps = (x[5] > 0.5) * (codes[0] - 0.5) * 2 + np.floor(x[6]) / 2 + (dates.day_of_week > 4)
    effects = sum(random.standard_normal(each.max() + 1)[each] / 2 for each in codes[2:])
    target = smooth + steps + effects + random.standard_normal(count)
    labels = target if regression else (target > np.quantile(target, 0.7)).astype(int)

    table = pd.DataFrame(np.where(random.random(x.shape) < 0.03, np.nan, x).T).add_prefix("number ")
    for position, each in enumerate(codes):
        table[f"category {position}"] = pd.Categorical([f"level {code}" for code in each])
    table["date"] = dates
    return cut("mixed regression" if regression else "mixed classes", table, labels, rows)


def cut(name: str, table: pd.DataFrame, labels: np.ndarray, rows: int) -> Split:
    """Train on a generated table's first rows, and test on the others."""
    key = {"suite": name, "task": "synthetic", "features": table.shape[1]}
    return Split(key, table[:rows], labels[:rows], table[rows:], labels[rows:])
