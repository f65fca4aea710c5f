"""Stock tabpfn with its preprocessing off, which is what a local context must equal."""

import numpy as np
import torch
from tabpfn import TabPFNClassifier, TabPFNRegressor

from tabpfn_ext import backbone_path
from tabpfn_ext.studies.speed.methods import NO_PREPROCESSING

OPTIONS = {
    "n_estimators": 1,
    "device": "cpu",
    "inference_precision": torch.float32,
    "fit_mode": "fit_with_cache",
}


def plain_stock():
    path = backbone_path("mini")
    return TabPFNClassifier(model_path=path, inference_config=NO_PREPROCESSING, **OPTIONS)


def plain_stock_regressor():
    config = {**NO_PREPROCESSING, "REGRESSION_Y_PREPROCESS_TRANSFORMS": (None,)}
    path = backbone_path("mini", "regression")
    return TabPFNRegressor(model_path=path, inference_config=config, **OPTIONS)


def stock_per_query(stock, train, labels, queries, neighbors):
    """LE-TabPFN as a plain loop. A class that a context lacks gets 0."""
    answers = np.zeros((len(queries), labels.max() + 1))
    for answer, query, rows in zip(answers, queries, neighbors, strict=True):
        present = np.unique(labels[rows])
        if len(present) == 1:
            answer[present] = 1
        else:
            answer[present] = stock.fit(train[rows], labels[rows]).predict_proba(query[None])[0]
    return answers
