"""Timing a model and warming it up, for benchmark runs and studies alike."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Synchronize = Callable[[], None]  # returns once the device has finished all queued work


class TimedFit(NamedTuple):
    fit_seconds: float
    predict_seconds: float
    answers: np.ndarray  # probabilities, or a regressor's estimates

    @property
    def seconds(self) -> float:
        return self.fit_seconds + self.predict_seconds


def timed(synchronize: Synchronize, function: Callable, *arguments: Any) -> tuple[float, Any]:
    """Return the wall time of a call, including work that it queued on a GPU, and its result."""
    synchronize()
    started = perf_counter()
    result = function(*arguments)
    synchronize()
    return perf_counter() - started, result


def fit_and_predict(
    synchronize: Synchronize, model: Any, train: Any, labels: np.ndarray, test: Any
) -> TimedFit:
    """Time both steps. Labels are class positions, or floats for regression."""
    fit_seconds, _ = timed(synchronize, model.fit, train, labels)
    predict = model.predict if labels.dtype.kind == "f" else model.predict_proba
    return TimedFit(fit_seconds, *timed(synchronize, predict, test))


def warm_up(model: Any, regression: bool = False) -> None:
    """Fit a toy table, so that imports, weights and kernels load outside any timing."""
    toy = pd.DataFrame(np.random.default_rng(0).normal(size=(48, 4)), columns=list("abcd"))
    labels = toy["a"].to_numpy() if regression else np.arange(len(toy)) % 2
    fit_and_predict(lambda: None, model, toy, labels, toy[:4])
