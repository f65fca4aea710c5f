"""Our way through tabpfn's preprocessing, against tabpfn's own."""

import numpy as np
import pytest
import torch
from tabpfn.preprocessing import PreprocessorConfig, generate_classification_ensemble_configs
from tabpfn.preprocessing.datamodel import FeatureSchema
from tabpfn.preprocessing.ensemble import TabPFNEnsemblePreprocessor
from tabpfn.preprocessing.presets import v2_classifier_preprocessor_configs

from tabpfn_ext.early_exit.views import Views

CASES = {
    "v2": {},
    "one column": {"columns": [0]},
    "only categories": {"columns": [3, 4, 5]},
    "row subsamples": {"plan": {"subsample_samples": 90}},
    "steps in torch": {"plan": {"enable_gpu_preprocessing": True}},
    "quantiles in place": {"configs": [PreprocessorConfig("quantile_uni_coarse", "ordinal")]},
    "quantiles of all": {"configs": [PreprocessorConfig("quantile_uni_coarse", "numeric", True)]},
    "polynomials": {"polynomial_features": 3},
    "column subsamples": {"configs": [PreprocessorConfig("none", max_features_per_estimator=4)]},
}


def awkward_values(random, rows):
    """Numbers with gaps, a constant, and categories: common, with gaps, and rare."""
    values = random.normal(size=(rows, 7)) * [1, 1e6, 1e-5, 1, 1, 1, 0]
    values[:, 3:6] = random.integers([3, 2, 25], size=(rows, 3)) * 2
    values[random.random(rows) < 0.2, 1] = values[random.random(rows) < 0.3, 4] = np.nan
    return values


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_every_member_sees_the_same_bits_as_in_tabpfn(case):
    options, random = CASES[case], np.random.default_rng(0)
    columns = options.get("columns", list(range(7)))
    values, queries = awkward_values(random, 130), awkward_values(random, 20)
    queries[:4, 0], queries[:4, 3] = np.nan, [-1, 1, 9, np.nan]  # all unseen in training
    values, queries, labels = values[:, columns], queries[:, columns], random.integers(3, size=130)
    categorical = [at for at, column in enumerate(columns) if column in (3, 4, 5)]
    names = [f"x{column}" for column in columns]

    def plan():
        configs = generate_classification_ensemble_configs(
            num_estimators=4,
            add_fingerprint_feature=True,
            feature_shift_decoder="shuffle",
            polynomial_features=options.get("polynomial_features", "no"),
            preprocessor_configs=options.get("configs", v2_classifier_preprocessor_configs()),
            class_shift_method="shuffle",
            n_classes=3,
            random_state=1,
            num_models=1,
            outlier_removal_std=2.0,
        )
        schema = FeatureSchema.from_only_categorical_indices(categorical, len(columns), names=names)
        return TabPFNEnsemblePreprocessor(
            configs=configs,
            n_samples=130,
            feature_schema=schema,
            random_state=1,
            n_preprocessing_jobs=1,
            keep_fitted_cache=True,
            y_train=labels,
            **options.get("plan", {}),
        )

    def clipped(member, view, fitting):
        return member.gpu_preprocessor(
            torch.tensor(np.asarray(view), dtype=torch.float32),
            feature_schema=member.feature_schema,
            num_train_rows=len(view) * fitting,
            use_fitted_cache=not fitting,
        ).x

    ours = Views(plan(), values, labels)
    stock = plan().fit_transform_ensemble_members(values, labels)
    contexts = [(clipped(each, each.X_train, True), torch.tensor(each.y_train)) for each in stock]
    views = [clipped(each, each.transform_X_test(queries), False) for each in stock]
    torch.testing.assert_close(
        [ours.contexts, ours.transform(queries)],
        [contexts, views],
        atol=0,
        rtol=0,
        equal_nan=True,
    )
