"""TabPFN v2's preprocessing, with the same arithmetic on plain arrays.

On a small table, tabpfn's nested scikit-learn estimators and threads cost more than the arithmetic
does. The results must agree to the last bit, because each row is hashed near the end.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import StandardScaler
from tabpfn.preprocessing.datamodel import FeatureModality, FeatureSchema
from tabpfn.preprocessing.ensemble import TabPFNEnsemblePreprocessor
from tabpfn.preprocessing.presets import v2_classifier_preprocessor_configs
from tabpfn.preprocessing.steps import AddFingerprintFeaturesStep
from tabpfn.preprocessing.steps.adaptive_quantile_transformer import (
    AdaptiveQuantileTransformer,
    get_user_n_quantiles_for_preset,
)
from tabpfn.preprocessing.steps.add_svd_features_step import get_svd_n_components
from tabpfn.preprocessing.torch import create_gpu_preprocessing_pipeline

COMMON_CATEGORY_ROWS = 10
EXPANDED, PLAIN = v2_classifier_preprocessor_configs()  # the two kinds of member


def follows_v2(plan: TabPFNEnsemblePreprocessor, values: np.ndarray) -> bool:
    """In a longer table tabpfn samples rows for the quantiles, and in a wider one it adds none."""
    return (
        len(values) <= 10_000
        and values.shape[1] < 500
        and not (plan.enable_gpu_preprocessing or plan.subsample_row_indices)
        and all(
            each.preprocess_config in (EXPANDED, PLAIN)
            and (each.polynomial_features, each.feature_shift_decoder) == ("no", "shuffle")
            and each.add_fingerprint_feature
            for each in plan.configs
        )
    )


class Begun(NamedTuple):
    values: np.ndarray  # of the columns that vary
    nominal: np.ndarray  # which of them are categories
    quantiles: np.ndarray  # of the others


class CommonSteps:
    """The steps that leave nothing to chance, and so are run once for all members."""

    def __init__(self, values: np.ndarray, schema: FeatureSchema) -> None:
        self._varies = (values[0] != values).any(0) & ~np.isnan(values).all(0)
        categorical = schema.indices_for(FeatureModality.CATEGORICAL)
        self._nominal = np.isin(np.flatnonzero(self._varies), categorical)
        numbers = values[:, self._varies][:, ~self._nominal]
        count = get_user_n_quantiles_for_preset(EXPANDED.name, len(values))
        quantiles = AdaptiveQuantileTransformer(n_quantiles=count)
        self._quantiles = quantiles.fit(numbers) if numbers.size else None

    def __call__(self, values: np.ndarray) -> Begun:
        values = values[:, self._varies]
        numbers = values[:, ~self._nominal]
        quantiles = self._quantiles.transform(numbers) if self._quantiles else numbers
        return Begun(values, self._nominal, quantiles)


class LightMember:
    """Stands in for tabpfn's `TabPFNEnsembleMember`, and has its names."""

    def __init__(self, config: Any, seed: int, begun: Begun, labels: np.ndarray) -> None:
        self._codes: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._svd = None
        self._is_plain = config.preprocess_config == PLAIN
        if not self._is_plain:
            self._codes = _shuffled_codes(begun, seed)
        x = self._arranged(begun)
        if not self._is_plain and x.shape[1] > 1:
            self._svd = SVDFeatures(x, seed)
            x = self._svd(x)
        self._fingerprint = AddFingerprintFeaturesStep()
        x = np.hstack([x, self._fingerprint.fit_transform(x, FeatureSchema()).X_added])
        self._shuffle = np.random.default_rng(seed).permutation(x.shape[1])

        self.X_train = x[:, self._shuffle]
        order = config.class_permutation
        self.y_train = labels if order is None else order[labels]
        coded = np.flatnonzero(self._shuffle < len(self._codes)).tolist()
        self.feature_schema = FeatureSchema.from_only_categorical_indices(coded, x.shape[1])
        self.gpu_preprocessor = create_gpu_preprocessing_pipeline(config, keep_fitted_cache=True)

    def transform_X_test(self, begun: Begun) -> np.ndarray:
        x = self._arranged(begun)
        x = self._svd(x) if self._svd else x
        return np.hstack([x, self._fingerprint.transform(x).X_added])[:, self._shuffle]

    def _arranged(self, begun: Begun) -> np.ndarray:
        """Categories come first. An expanded member recodes them, and ends with the quantiles."""
        values, nominal, quantiles = begun
        if self._is_plain:
            return np.hstack([values[:, nominal], values[:, ~nominal]])
        coded = []
        for column, (categories, codes) in self._codes.items():
            found = np.searchsorted(categories, values[:, column]).clip(max=len(categories) - 1)
            coded.append(np.where(categories[found] == values[:, column], codes[found], np.nan))
        return np.column_stack([*coded, np.delete(values, [*self._codes], axis=1), quantiles])


def _shuffled_codes(begun: Begun, seed: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """For each column of a few common categories: those in order, and their codes at random."""
    random, codes = np.random.default_rng(seed), {}
    for column in np.flatnonzero(begun.nominal).tolist():
        categories, counts = np.unique(begun.values[:, column], return_counts=True)
        few = len(counts) < len(begun.values) // COMMON_CATEGORY_ROWS
        if few and counts.min() >= COMMON_CATEGORY_ROWS:
            codes[column] = categories, random.permutation(len(categories))
    return codes


class SVDFeatures:
    """Appends the leading singular vectors of the table, scaled and with gaps set to the mean."""

    def __init__(self, x: np.ndarray, seed: int) -> None:
        x = np.asfortranarray(x)  # sums round by memory layout, and this is tabpfn's
        known = ~np.isnan(x)
        self._means = np.where(known, x, 0).sum(0) / known.sum(0).clip(min=1)
        filled = self._filled(x)
        self._scale = StandardScaler(with_mean=False).fit(filled).scale_
        svd = TruncatedSVD(
            get_svd_n_components("svd", *x.shape), algorithm="arpack", random_state=seed
        )
        self._components = svd.fit(filled / self._scale).components_

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([x, (self._filled(x) / self._scale) @ self._components.T])

    def _filled(self, x: np.ndarray) -> np.ndarray:
        return np.asfortranarray(np.where(np.isnan(x), self._means, x))
