"""Squared bias and variance of global and local TabPFN, where the true probability is known."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tabpfn_ext.studies.figures import lines, panels, rows_axis
from tabpfn_ext.studies.setting import Record, Setting

SIZE_FIELDS = ("datasets", "queries", "neighbors")
TRAINING_ROWS = (128, 256, 512, 1_024, 2_048, 4_096, 8_096)
FEATURES = 5
MAX_QUERIES = 500
MODELS = ("TabPFN", "LE-TabPFN")


def run(setting: Setting) -> list[Record]:
    size = setting.size
    if setting.benchmarks or setting.tasks:
        raise ValueError("bias-variance draws its own data, so it takes no benchmark and no task.")
    if size.datasets < 2:
        raise ValueError("A variance needs datasets=2 or more.")
    queries = np.random.default_rng(0).standard_normal((min(size.queries, MAX_QUERIES), FEATURES))
    results = []
    for rows in TRAINING_ROWS:
        key = {"rows": rows, "queries": len(queries), "neighbors": size.neighbors}
        answers = [
            setting.unit({**key, "dataset": seed}, predict_both, setting, rows, seed, queries)[0]
            for seed in range(size.datasets)
        ]
        key |= {"datasets": size.datasets, **setting.identity}
        for model in MODELS:
            predicted = np.array([each[model] for each in answers])
            results.append(
                {"model": model, **key, **decompose(predicted, true_probability(queries))}
            )
    return results


def true_probability(features: np.ndarray) -> np.ndarray:
    return 0.5 + np.sin(features.sum(1)) / 2


def predict_both(setting: Setting, rows: int, seed: int, queries: np.ndarray) -> list[Record]:
    random = np.random.default_rng([1, rows, seed])
    features = random.standard_normal((rows, FEATURES))
    labels = random.random(rows) < true_probability(features)
    models = (
        setting.model("Subsampled-TabPFN", n_rows=rows),
        setting.model("LE-TabPFN", n_neighbors=setting.size.neighbors),
    )
    answers = (
        model.fit(features, labels).predict_proba(queries)[:, 1].tolist() for model in models
    )
    return [dict(zip(MODELS, answers, strict=True))]


def decompose(answers: np.ndarray, truth: np.ndarray) -> Record:
    """Unbiased estimates of both, from predicted probabilities of shape (datasets, queries)."""
    variance = answers.var(0, ddof=1).mean()
    squared_bias = np.square(answers.mean(0) - truth).mean() - variance / len(answers)
    return {"squared_bias": squared_bias, "variance": variance}


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.pivot_table(["squared_bias", "variance"], "rows", "model")


def figure(rows: pd.DataFrame) -> Figure:
    def draw(axes: Axes, part: pd.DataFrame) -> None:
        lines(axes, part, "rows", "value", "model")
        axes.set(ylabel="Squared probability", ylim=(0, 1.05 * long["value"].max()))
        rows_axis(axes)

    named = rows.rename(columns={"squared_bias": "Squared bias", "variance": "Variance"})
    long = named.melt(["backbone", "model", "rows"], ["Squared bias", "Variance"], "part")
    return panels(long, "part", draw, "Global against local contexts")
