"""The localized methods against each other, and against one stock fit for each query."""

from functools import partial
from typing import Any

import numpy as np
import torch
from tabpfn import TabPFNClassifier
from tabpfn.preprocessing import PreprocessorConfig

from tabpfn_ext.forest.estimators import ForestTabPFNClassifier
from tabpfn_ext.harness.timing import timed, warm_up
from tabpfn_ext.localization.le_tabpfn import LETabPFNClassifier
from tabpfn_ext.studies.setting import Record, Setting
from tabpfn_ext.studies.speed.plan import STOCK_ENGINE, Plan
from tabpfn_ext.studies.speed.turns import Contender, take_turns, warm_up_all
from tabpfn_ext.studies.splits import Split

STOCK_LOOP, PER_QUERY = "stock fit per query", "LE-TabPFN"
SHARED, WITH_EXIT = "LE-TabPFN-shared", "LE-EarlyExit-TabPFN"
FOREST, BOOSTED = "Forest-TabPFN", "Boosted-TabPFN"
NEIGHBORS = 1_024
SHORT_CONTEXT = 128
# What LE-TabPFN feeds the network, which is also stock's fastest setting.
NO_PREPROCESSING = {
    "PREPROCESS_TRANSFORMS": [PreprocessorConfig("none", categorical_name="numeric")],
    "FINGERPRINT_FEATURE": False,
    "FEATURE_SHIFT_METHOD": None,
    "CLASS_SHIFT_METHOD": None,
    "OUTLIER_REMOVAL_STD": None,
    "MIN_UNIQUE_FOR_NUMERICAL_FEATURES": 0,
}


def contenders(setting: Setting, *methods: str) -> list[Contender]:
    """The methods as their frameworks build them. One that needs missing heads is left out."""
    shared = partial(LETabPFNClassifier, "auto", contexts="shared")
    builders = {
        PER_QUERY: partial(LETabPFNClassifier, NEIGHBORS),
        SHARED: shared,
        # It keeps the readout layer and the choice of context size, so only the exit differs.
        WITH_EXIT: partial(shared, early_exit=True),
        FOREST: partial(ForestTabPFNClassifier, boosting=False),
        BOOSTED: partial(ForestTabPFNClassifier, boosting=True),
    }
    return [
        Contender(method, partial(builders[method], **setting.model_options))
        for method in methods
        if setting.uses_heads or method != WITH_EXIT
    ]


def run_per_query(setting: Setting, plan: Plan) -> list[Record]:
    """The paper's method, against a loop over stock that gets the same neighbours for free."""
    warm_up_all(setting, contenders(setting, PER_QUERY))
    sizes = {
        "repeats": plan.repeats,
        "sample": plan.sample,
        "stock_sample": min(plan.sample, plan.stock_sample),
    }
    return [
        row
        for split in plan.splits(setting, "localization")
        for row in setting.unit(split.key | sizes, per_query, setting, split, *sizes.values())
    ]


def run_shared(setting: Setting, plan: Plan) -> list[Record]:
    """Shared contexts with and without the early exit, and the two forests."""
    everyone = contenders(setting, SHARED, WITH_EXIT, FOREST, BOOSTED)
    warm_up_all(setting, everyone)
    sizes = {"repeats": plan.repeats, "sample": plan.sample}
    return [
        row
        for split in plan.splits(setting, "localization", "large")
        for row in setting.unit(split.key | sizes, shared, setting, everyone, split, plan)
    ]


def run_equal_sizes(setting: Setting, plan: Plan) -> list[Record]:
    """AUC alone, to tell the effect of sharing contexts from that of their size."""
    variants = ("per_query", SHORT_CONTEXT), ("shared", SHORT_CONTEXT), ("shared", NEIGHBORS)
    rows = []
    for split in plan.splits(setting, "localization"):
        sampled = split.with_queries(plan.sample, seed=0)
        for contexts, size in variants:
            key = split.key | {"sample": plan.sample, "method": f"{contexts} at {size} rows"}
            model = LETabPFNClassifier(size, contexts=contexts, **setting.model_options)
            rows += setting.unit(key, auc_alone, model, sampled)
    return rows


def auc_alone(model: Any, sampled: Split) -> list[Record]:
    probabilities = model.fit(sampled.train, sampled.train_labels).predict_proba(sampled.test)
    return [{"auc_sample": sampled.auc(probabilities)}]


def shared(setting: Setting, everyone: list[Contender], split: Split, plan: Plan) -> list[Record]:
    sampled = split.with_queries(plan.sample, seed=0)

    def on_sample(contender: Contender, model: Any, probabilities: np.ndarray) -> Record:
        return {"auc_sample": sampled.auc(probabilities[_positions(sampled, within=split)])}

    return take_turns(setting, everyone, split, plan.repeats, on_sample)


def per_query(
    setting: Setting, split: Split, repeats: int, sample: int, stock_sample: int
) -> list[Record]:
    """Both sides answer a sample, and their prediction time is scaled to all test rows."""
    runtime = setting.runtime
    sampled = split.with_queries(sample, seed=0)
    few = sampled.with_queries(stock_sample, seed=0)
    stock_row: Record = {"method": STOCK_LOOP, "ran_on": STOCK_ENGINE, "timings": 1}

    def beside_stock(contender: Contender, model: Any, probabilities: np.ndarray) -> Record:
        stock = plain_stock(setting.backbone.path, str(runtime.device), runtime.precision)
        warm_up(stock)
        inputs = model.prepared_features(), split.train_labels, model.prepared_features(few.test)
        neighbors = model.kneighbors(few.test)
        seconds, theirs = timed(runtime.synchronize, stock_per_query, stock, *inputs, neighbors)
        stock_row.update(
            fit_seconds=0.0,  # its neighbours come free
            predict_seconds=seconds * len(split.test) / len(few.test),
            latency_ms=1000 * seconds / len(few.test),
            auc_stock_sample=few.auc(theirs),
        )
        ours = probabilities[_positions(few, within=sampled)]
        return {
            "auc_sample": sampled.auc(probabilities),
            "auc_stock_sample": few.auc(ours),
            "max_difference": float(np.abs(ours - theirs).max()),
        }

    [row] = take_turns(setting, contenders(setting, PER_QUERY), sampled, repeats, beside_stock)
    scaled_seconds = row["predict_seconds"] * len(split.test) / len(sampled.test)
    return [stock_row, row | {"auc": np.nan, "predict_seconds": scaled_seconds}]


def plain_stock(path: Any, device: str, precision: str, **options: Any) -> TabPFNClassifier:
    return TabPFNClassifier(
        n_estimators=1,
        model_path=path,
        device=device,
        inference_precision=torch.float32 if precision == "float32" else "autocast",
        ignore_pretraining_limits=True,
        inference_config=NO_PREPROCESSING,
        **options,
    )


def stock_per_query(
    stock: TabPFNClassifier,
    train: np.ndarray,
    labels: np.ndarray,
    queries: np.ndarray,
    neighbors: np.ndarray,
) -> np.ndarray:
    """LE-TabPFN as a plain loop. A class that a context lacks gets 0."""
    answers = np.zeros((len(queries), labels.max() + 1))
    for answer, query, rows in zip(answers, queries, neighbors, strict=True):
        present = np.unique(labels[rows])
        if len(present) == 1:
            answer[present] = 1
        else:
            answer[present] = stock.fit(train[rows], labels[rows]).predict_proba(query[None])[0]
    return answers


def _positions(sample: Split, within: Split) -> np.ndarray:
    return within.test.index.get_indexer(sample.test.index)
