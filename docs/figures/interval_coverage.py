"""How many test rows the regressors' 90% intervals cover. Writes coverage.csv."""

import os
from pathlib import Path

import pandas as pd

from tabpfn_ext import ForestTabPFNRegressor, LETabPFNRegressor
from tabpfn_ext.datasets.benchmarks import builtin_benchmarks, load_benchmark
from tabpfn_ext.datasets.loading import load_dataset

MODELS = {
    "Boosted-TabPFN": ForestTabPFNRegressor(backbone="mini"),
    "Forest-TabPFN": ForestTabPFNRegressor(boosting=False, backbone="mini"),
    "LE-TabPFN-shared": LETabPFNRegressor("auto", contexts="shared", backbone="mini"),
}

if __name__ == "__main__":
    lines = []
    for task in load_benchmark("regression", registered=builtin_benchmarks()).tasks:
        dataset = load_dataset(task, Path(os.environ["TABPFN_EXT_DATA"]))
        features, targets = dataset.features, dataset.labels
        for name, model in MODELS.items():
            covered: list[bool] = []
            for train, test in map(dataset.split, range(dataset.n_folds)):
                model.fit(features.iloc[train], targets[train])
                low, high = model.predict_quantiles(features.iloc[test], [0.05, 0.95]).T
                covered += list((low <= targets[test]) & (targets[test] <= high))
            lines.append((name, task.name, len(covered), round(sum(covered) / len(covered), 4)))
    table = pd.DataFrame(lines, columns=["framework", "task", "rows", "coverage"])
    table.to_csv(Path(__file__).with_name("coverage.csv"), index=False)
