"""The tables that need no network: scikit-learn's, and one that we generate."""

import numpy as np
import pandas as pd
from sklearn import datasets

from tabpfn_ext.datasets.cleaning import RawTable
from tabpfn_ext.datasets.dataset import TEST, TRAIN

SINE_ROWS = 4_125
SINE_FOLDS = 2
SINE_TEST_ROWS = 125  # in each fold; few, because each query gets a context of its own


def read_bundled(name: str) -> RawTable:
    if name == "sine":
        return _sine()
    return RawTable(getattr(datasets, f"load_{name}")(as_frame=True).frame, "target")


def _sine() -> RawTable:
    """The localization paper's task: X ~ N(0, I_5) and P(y = 1) = 1/2 + sin(sum of X) / 2."""
    random = np.random.RandomState(0)  # unlike `default_rng`, the same in every numpy version
    features = random.normal(size=(SINE_ROWS, 5)).round(6)
    labels = random.uniform(size=SINE_ROWS) < 0.5 + np.sin(features.sum(axis=1)) / 2
    frame = pd.DataFrame(features).add_prefix("x").assign(target=labels.astype(int))
    tested = np.arange(SINE_ROWS) // SINE_TEST_ROWS == np.arange(SINE_FOLDS)[:, None]
    return RawTable(frame, "target", np.where(tested, TEST, TRAIN).astype(np.int8))
