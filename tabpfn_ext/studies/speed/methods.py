"""The methods that are timed, by the names that their rows have."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from tabpfn import TabPFNClassifier
from tabpfn.preprocessing import PreprocessorConfig

from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.backbone.runtime import resolve_runtime
from tabpfn_ext.localization.localized import LocalizedClassifier
from tabpfn_ext.studies.setting import RIVALS, Record, Setting

STOCK, CACHED, STOCK_LOOP = "stock", "stock with cache", "stock fit per query"
FULL, AUTO = "full depth", "EarlyExit-TabPFN-auto"
PER_QUERY, SHARED, WITH_EXIT = "LE-TabPFN", "LE-TabPFN-shared", "LE-EarlyExit-TabPFN"
FOREST, BOOSTED = "Forest-TabPFN", "Boosted-TabPFN"
SHORT_PER_QUERY, SHORT_SHARED = "per_query at 128 rows", "shared at 128 rows"
LONG_SHARED = "shared at 1024 rows"

# A framework and its params, for each method that is not simply the framework of its name.
VARIANTS: dict[str, tuple[str, Record]] = {
    STOCK: ("TabPFN", {}),
    CACHED: ("TabPFN", {"fit_mode": "fit_with_cache"}),
    FULL: ("FullDepth-TabPFN", {}),
    SHORT_PER_QUERY: (PER_QUERY, {"n_neighbors": 128}),
    SHORT_SHARED: (SHARED, {"n_neighbors": 128}),
    LONG_SHARED: (SHARED, {"n_neighbors": 1024}),
}
WITHOUT_HEADS = {AUTO: FULL, WITH_EXIT: SHARED}
STOCK_ENGINE = "tabpfn"
# The `engine` in the rows of the methods that run on none of ours.
OTHER_ENGINES = dict.fromkeys([STOCK, CACHED, STOCK_LOOP], STOCK_ENGINE) | dict.fromkeys(RIVALS, "")
# What LE-TabPFN feeds the network, which is also stock's fastest setting.
NO_PREPROCESSING = {
    "PREPROCESS_TRANSFORMS": [PreprocessorConfig("none", categorical_name="numeric")],
    "FINGERPRINT_FEATURE": False,
    "FEATURE_SHIFT_METHOD": None,
    "CLASS_SHIFT_METHOD": None,
    "OUTLIER_REMOVAL_STD": None,
    "MIN_UNIQUE_FOR_NUMERICAL_FEATURES": 0,
}


class Contender(NamedTuple):
    method: str
    engine: str  # as asked for

    def build(self, setting: Setting) -> Any:
        if self.method == STOCK_LOOP:
            return _stock_per_query(setting)
        framework, params = VARIANTS.get(self.method, (self.method, {}))
        return setting.model(framework, **params)

    def load(self, setting: Setting) -> Record:
        """Inside `using_engine`, load the engine, which may compile it, and begin a row."""
        runtime = resolve_runtime(setting.runtime.device, setting.model_options["precision"])
        ours = load_network(setting.backbone, runtime).layers.name
        return {"method": self.method, "engine": OTHER_ENGINES.get(self.method, ours)}


def contenders(setting: Setting, methods: Sequence[str], engines: Sequence[str]) -> list[Contender]:
    """Each of our methods runs on each engine, and the others once."""
    if not setting.uses_heads:
        methods = list(dict.fromkeys(WITHOUT_HEADS.get(method, method) for method in methods))
    return [
        Contender(method, engine)
        for method in methods
        if method != "CatBoost" or find_spec("catboost")
        for engine in (engines[:1] if method in OTHER_ENGINES else engines)
    ]


def _stock_per_query(setting: Setting) -> LocalizedClassifier:
    """Stock tabpfn, fitted on each of the contexts that LE-TabPFN reads."""
    options = setting.model_options
    stock = TabPFNClassifier(
        n_estimators=1,
        model_path=options["backbone"],
        device=options["device"],
        inference_precision=torch.float32 if options["precision"] == "float32" else "autocast",
        ignore_pretraining_limits=True,
        inference_config=NO_PREPROCESSING,
    )
    neighbors = setting.model(PER_QUERY).n_neighbors
    return LocalizedClassifier(stock, neighbors, progress=False, **options)
