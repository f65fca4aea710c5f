"""Early-exit and localized TabPFN, as scikit-learn estimators and as an AMLB plugin."""

# AMLB imports this file in its own interpreter, which has no torch: names load on first use.
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tabpfn_ext.backbone.locate import backbone_path
    from tabpfn_ext.datasets.user_files import read_table
    from tabpfn_ext.early_exit.classifier import EarlyExitTabPFNClassifier
    from tabpfn_ext.early_exit.rule import ExitRule, LayerAnswers
    from tabpfn_ext.forest.estimators import ForestTabPFNClassifier, ForestTabPFNRegressor
    from tabpfn_ext.harness.hooks import hookimpl
    from tabpfn_ext.localization.le_tabpfn import LETabPFNClassifier, LETabPFNRegressor
    from tabpfn_ext.localization.localized import LocalizedClassifier, LocalizedRegressor
    from tabpfn_ext.localization.selector import ContextSelector, Selection
    from tabpfn_ext.localization.subsampled import (
        SubsampledTabPFNClassifier,
        SubsampledTabPFNRegressor,
    )

__version__ = "0.3.0"
__all__ = [
    "ContextSelector",
    "EarlyExitTabPFNClassifier",
    "ExitRule",
    "ForestTabPFNClassifier",
    "ForestTabPFNRegressor",
    "LETabPFNClassifier",
    "LETabPFNRegressor",
    "LayerAnswers",
    "LocalizedClassifier",
    "LocalizedRegressor",
    "Selection",
    "SubsampledTabPFNClassifier",
    "SubsampledTabPFNRegressor",
    "backbone_path",
    "hookimpl",
    "read_table",
]

_MODULES = {
    "ContextSelector": "localization.selector",
    "EarlyExitTabPFNClassifier": "early_exit.classifier",
    "ExitRule": "early_exit.rule",
    "ForestTabPFNClassifier": "forest.estimators",
    "ForestTabPFNRegressor": "forest.estimators",
    "LETabPFNClassifier": "localization.le_tabpfn",
    "LETabPFNRegressor": "localization.le_tabpfn",
    "LayerAnswers": "early_exit.rule",
    "LocalizedClassifier": "localization.localized",
    "LocalizedRegressor": "localization.localized",
    "Selection": "localization.selector",
    "SubsampledTabPFNClassifier": "localization.subsampled",
    "SubsampledTabPFNRegressor": "localization.subsampled",
    "backbone_path": "backbone.locate",
    "hookimpl": "harness.hooks",
    "read_table": "datasets.user_files",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
