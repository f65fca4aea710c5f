"""tabpfn's own preprocessing and ensemble, assembled as its classifier assembles them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import sklearn
import torch
from tabpfn.preprocessing import (
    FeatureSubsamplingMethod,
    SampleSubsamplingMethod,
    generate_classification_ensemble_configs,
)
from tabpfn.preprocessing.datamodel import FeatureModality
from tabpfn.preprocessing.ensemble import TabPFNEnsemblePreprocessor
from tabpfn.preprocessing.modality_detection import detect_feature_modalities
from torch import Tensor

from tabpfn_ext.backbone.classes import ClassSlots, passes_needed
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.early_exit.views import Views
from tabpfn_ext.tables.columns import Column
from tabpfn_ext.tables.encoding import stack_columns

# tabpfn adds a hash of each preprocessed row as a feature, so the last bit of a matrix product
# matters. BLAS rounds the odd rows at a matrix's edge differently; padding leaves none.
ROW_MULTIPLE = 48


class Ensemble:
    """From clean columns to each member's view of them, and from their logits to probabilities.

    A table with more classes than the backbone has outputs takes several passes, each with
    `members` of its own. tabpfn's first step, from categories to ordinal codes, is redone here,
    because its way through pandas is slow.
    """

    def __init__(
        self, columns: list[Column], labels: np.ndarray, network: Network, members: int, seed: int
    ) -> None:
        self._config = network.inference_config
        schema = _feature_schema(columns, self._config)
        self._categories = {
            position: columns[position].categories()
            for position in schema.indices_for(FeatureModality.CATEGORICAL)
        }
        values = stack_columns(columns, self._categories, unknown=-1)

        self.classes = int(labels.max()) + 1
        everyone = torch.ones(1, self.classes, dtype=torch.bool)
        passes = passes_needed(self.classes, network.max_classes)
        self._passes = ClassSlots.assign(everyone, torch.arange(self.classes), passes)

        self._views: list[Views] = []
        self._class_orders: list[np.ndarray] = []
        for slots in self._passes:
            shown = slots.slot[0].numpy()[labels]
            with _trusted_input():
                plan = _plan_members(values, shown, schema, self._config, members, seed)
                self._views.append(Views(plan, values, shown))
            orders = (getattr(each, "class_permutation", None) for each in plan.configs)
            self._class_orders += [np.arange(shown.max() + 1) if o is None else o for o in orders]
        self.contexts = [context for views in self._views for context in views.contexts]

    def transform(self, columns: list[Column]) -> list[Tensor]:
        """Each member's view of the queries."""
        values = stack_columns(columns, self._categories, unknown=-1)
        padded = np.pad(values, ((0, -len(values) % ROW_MULTIPLE), (0, 0)), mode="edge")
        with _trusted_input():
            return [
                view[: len(values)] for views in self._views for view in views.transform(padded)
            ]

    def probabilities(self, logits: Tensor) -> np.ndarray:
        """Average the logits (members, rows, outputs) into probabilities (rows, classes)."""
        by_slot = [own[:, order] for own, order in zip(logits, self._class_orders, strict=True)]
        members = len(by_slot) // len(self._passes)
        scores = np.zeros((logits.shape[1], self.classes))
        for number, slots in enumerate(self._passes):
            own = torch.stack(by_slot[number * members :][:members])
            scaled = own.double() / self._config.SOFTMAX_TEMPERATURE
            if self._config.AVERAGE_BEFORE_SOFTMAX:
                scaled = scaled.mean(0, keepdim=True)
            scores += (scaled.softmax(-1).mean(0)[:, slots.slot[0]] * slots.answered).numpy()
        return scores / scores.sum(1, keepdims=True)


def _plan_members(
    values: np.ndarray, labels: np.ndarray, schema: Any, config: Any, members: int, seed: int
) -> TabPFNEnsemblePreprocessor:
    configs = generate_classification_ensemble_configs(
        num_estimators=members,
        add_fingerprint_feature=config.FINGERPRINT_FEATURE,
        feature_shift_decoder=config.FEATURE_SHIFT_METHOD,
        polynomial_features=config.POLYNOMIAL_FEATURES,
        preprocessor_configs=config.PREPROCESS_TRANSFORMS,
        class_shift_method=config.CLASS_SHIFT_METHOD,
        n_classes=int(labels.max()) + 1,
        random_state=seed,
        num_models=1,
        outlier_removal_std=config.get_resolved_outlier_removal_std("classifier"),
    )
    return TabPFNEnsemblePreprocessor(
        configs=configs,
        n_samples=len(values),
        feature_schema=schema,
        random_state=seed,
        n_preprocessing_jobs=1,
        keep_fitted_cache=True,
        enable_gpu_preprocessing=config.ENABLE_GPU_PREPROCESSING,
        feature_subsampling_method=FeatureSubsamplingMethod(config.FEATURE_SUBSAMPLING_METHOD),
        constant_feature_count=config.FEATURE_SUBSAMPLING_CONSTANT_FEATURE_COUNT,
        subsample_samples=config.SUBSAMPLE_SAMPLES,
        sample_subsampling_method=SampleSubsamplingMethod(config.SAMPLE_SUBSAMPLING_METHOD),
        importance_top_k_count=config.FEATURE_SUBSAMPLING_IMPORTANCE_TOP_K_COUNT,
        X_train=values,
        y_train=labels,
    )


def _feature_schema(columns: list[Column], config: Any) -> Any:
    text = {at: each.categories() for at, each in enumerate(columns) if each.values.dtype == object}
    schema = detect_feature_modalities(
        stack_columns(columns, text, unknown=-1),
        None,
        min_samples_for_inference=config.MIN_NUMBER_SAMPLES_FOR_CATEGORICAL_INFERENCE,
        max_unique_for_category=config.MAX_UNIQUE_FOR_CATEGORICAL_FEATURES,
        min_unique_for_numerical=config.MIN_UNIQUE_FOR_NUMERICAL_FEATURES,
        min_cardinality_for_text=config.MIN_CARDINALITY_FOR_TEXT,
        provided_categorical_indices=[at for at, each in enumerate(columns) if each.nominal],
    )
    for position in text:  # tabpfn would read the codes of many categories as numbers
        schema.features[position].modality = FeatureModality.CATEGORICAL
    return schema


@contextmanager
def _trusted_input() -> Iterator[None]:
    """Skip input checks, which the columns have passed, and warnings about tabpfn's own options."""
    settings = {"assume_finite": True, "skip_parameter_validation": True}
    with sklearn.config_context(transform_output="default", **settings), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield
