"""The models of the localization paper's experiments, by name."""

from typing import Any

from tabpfn_ext.studies.setting import Record, Setting
from tabpfn_ext.studies.splits import Split

REMOTE = "Remote context"


def score(setting: Setting, split: Split, seed: int, model: str, **options: Any) -> list[Record]:
    """One model's AUC on one split, as a unit that is not run twice."""
    local = {"n_neighbors": setting.size.neighbors}
    frameworks: dict[str, tuple[str, Record]] = {
        "RandomForest": ("RandomForest", {"n_jobs": -1}),
        # With one estimator and LE-TabPFN's preprocessing, so that only the contexts differ.
        "TabPFN": ("Subsampled-TabPFN", {}),
        "Subsampled-TabPFN": ("Subsampled-TabPFN", {}),
        "LE-TabPFN": ("LE-TabPFN", local),
        REMOTE: ("LE-TabPFN", local | {"contexts": "remote"}),
    }
    framework, params = frameworks[model]
    key = {**split.key, "rows": len(split.train), "model": model, **options}
    return setting.unit(key, _auc, split, setting.model(framework, seed, **params, **options))


def _auc(split: Split, model: Any) -> list[Record]:
    probabilities = model.fit(split.train, split.train_labels).predict_proba(split.test)
    return [{"auc": split.auc(probabilities)}]
