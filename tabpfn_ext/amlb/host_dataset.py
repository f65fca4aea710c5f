"""From AMLB's dataset object to the fold that a worker takes."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabpfn_ext.harness.workers.protocol import Fold, pack_frame

# The files that stand beside AMLB's own, {key}_train_{fold}.arff and {key}_test_{fold}.arff.
FEATURES_FILE, ROWS_FILE = "{key}_features.arrow", "{key}_rows_{fold}.json"


def read_our_fold(dataset: Any) -> tuple[Fold, str]:
    """Return a fold of one of our own tables, and its fingerprint."""
    train_file = Path(dataset.train.path)
    key, _, fold = train_file.stem.split("_")
    features = train_file.with_name(FEATURES_FILE.format(key=key)).read_bytes()
    record = json.loads(train_file.with_name(ROWS_FILE.format(key=key, fold=fold)).read_bytes())
    return Fold(features, **record["rows"]), record["fingerprint"]


def read_fold(dataset: Any) -> Fold:
    """Return a fold of a table that AMLB has loaded itself, from OpenML or from a user's files."""
    train, test = dataset.train.X, dataset.test.X
    columns = {
        str(feature.name): _column(feature, train.iloc[:, position], test.iloc[:, position])
        for position, feature in enumerate(dataset.predictors)
    }
    rows = list(range(len(train) + len(test)))
    return Fold(
        pack_frame(pd.DataFrame(columns)),
        train=rows[: len(train)],
        test=rows[len(train) :],
        train_labels=read_labels(dataset, dataset.train).tolist(),
        n_classes=0 if _is_regression(dataset) else len(dataset.target.label_encoder.classes),
    )


def read_labels(dataset: Any, split: Any) -> np.ndarray:
    """Return class positions, or a regression's targets."""
    if _is_regression(dataset):
        return split.y.iloc[:, 0].to_numpy(np.float64)
    # AMLB's `y_enc` gives the same, but encodes every feature on the way.
    return dataset.target.label_encoder.transform(split.y.iloc[:, 0]).astype(int).ravel()


def _is_regression(dataset: Any) -> bool:
    return dataset.type.name == "regression"


def _column(feature: Any, train: pd.Series, test: pd.Series) -> pd.Series:
    """Give a column the type that our own runner gives it."""
    values = pd.Series(np.concatenate([train.to_numpy(object), test.to_numpy(object)]))
    if feature.is_numerical():
        return pd.to_numeric(values).astype(np.float64)
    if feature.data_type == "datetime":
        dates = values.where(values.notna(), None).to_numpy().astype("datetime64[us]")
        return pd.Series(dates.astype(object), dtype=object)  # pandas 1 has only nanoseconds
    texts = values.map(str, na_action="ignore")
    return texts.astype("category") if feature.is_categorical() else texts
