"""Draws the picture on each method's page, from the method's own answers on a toy table."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import entr
from sklearn.datasets import load_iris, make_classification, make_moons
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

from tabpfn_ext import (
    EarlyExitTabPFNClassifier,
    ForestTabPFNClassifier,
    LETabPFNClassifier,
    SubsampledTabPFNClassifier,
)

X, y = make_moons(2_000, noise=0.25, random_state=0)
COLOURS = np.array(["#0072b2", "#d55e00"])
QUERY, NEIGHBOURS, THRESHOLD = np.array([[0.85, -0.05]]), 128, 0.3


def panels(*titles: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    axes = list(figure.subplots(1, len(titles)))
    for each, title in zip(axes, titles, strict=True):
        each.set(xticks=[], yticks=[])
        each.set_title(title, fontsize=10)
    return figure, axes


def show_rows(axes: Axes, points: np.ndarray, marked: np.ndarray, query: np.ndarray) -> None:
    axes.scatter(*points.T, s=3, c="0.82", linewidths=0)
    axes.scatter(*points[marked].T, s=9, c=COLOURS[y[marked]], linewidths=0)
    axes.scatter(*query.T, s=130, marker="*", c="black", edgecolors="white")


def forest() -> Figure:
    figure, (first, second, third) = panels(
        "1. Base models answer every row",
        "2. Unsure rows fall into a tree's leaves",
        "3. TabPFN answers a query from its leaf",
    )
    base = ForestTabPFNClassifier(0, backbone="mini").fit(X, y)
    grid = np.meshgrid(*np.linspace(X.min(0), X.max(0), 100).T)
    answers = base.predict_proba(np.stack(grid, -1).reshape(-1, 2))[:, 1]
    first.contourf(*grid, answers.reshape(100, 100), 20, cmap="RdBu_r", alpha=0.6)
    first.scatter(*X.T, s=2, c=COLOURS[y], linewidths=0)

    model = ForestTabPFNClassifier(1, 100, backbone="mini").fit(X, y)
    leaves = np.unique(model.context_weights(X).toarray() > 0, axis=0)
    second.scatter(*X.T, s=3, c="0.82", linewidths=0)
    for leaf in leaves:
        second.scatter(*X[leaf].T, s=9, linewidths=0)
    show_rows(third, X, model.context_weights(QUERY).indices, QUERY)
    return figure


def localization() -> Figure:
    figure, (first, second, third) = panels(
        "1. Embed against a random context",
        "2. Find a query's nearest rows there",
        "3. Predict from those rows alone",
    )
    sample = SubsampledTabPFNClassifier(1_024, backbone="mini").fit(X, y)
    show_rows(first, X, sample.context_weights(QUERY).indices, QUERY)

    # The embedding has hundreds of dimensions, so it is drawn from the distances between rows.
    model = LETabPFNClassifier(NEIGHBOURS, backbone="mini").fit(X, y)
    distances, rows = model.kneighbors(np.vstack([X, QUERY]), len(X), return_distance=True)
    to_each_row = np.take_along_axis(distances, rows.argsort(1), axis=1)
    flat = PCA(2, random_state=0).fit_transform(to_each_row**2)
    show_rows(second, flat[:-1], rows[-1, :NEIGHBOURS], flat[-1:])
    show_rows(third, X, rows[-1, :NEIGHBOURS], QUERY)
    return figure


def early_exit() -> Figure:
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes = figure.subplots()
    hard = make_classification(400, 8, n_informative=5, flip_y=0.2, random_state=0)
    tables = {"an easy table": load_iris(return_X_y=True), "a hard table": hard}
    for (name, table), colour in zip(tables.items(), COLOURS, strict=True):
        train, test, labels, _ = train_test_split(*table, random_state=0)
        model = EarlyExitTabPFNClassifier(THRESHOLD, backbone="mini").fit(train, labels)
        entropies = entr(model.staged_predict_proba(test)).sum(2).mean(1)
        model.predict(test)
        layer = model.run_details()["exit_layer"]
        axes.plot(range(1, 13), entropies, ":", c=colour)
        axes.plot(range(1, layer + 1), entropies[:layer], "o-", c=colour, ms=4, label=name)
        axes.annotate("stops", (layer, entropies[layer - 1]), (-12, 8), textcoords="offset points")
    axes.hlines(THRESHOLD, 5, 12, "0.3", "dashed", label="the threshold, from layer 5")
    axes.set(xlabel="Layer", ylabel="Mean entropy (nats)", xticks=range(1, 13), ylim=(0, None))
    axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    for name, draw in (
        ("forest", forest),
        ("localization", localization),
        ("early-exit", early_exit),
    ):
        draw().savefig(Path(__file__).with_name(f"{name}.png"), dpi=130)
