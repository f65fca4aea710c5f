"""Each ensemble member's view of a table: the preprocessing that tabpfn plans, without repeats."""

from typing import Any, NamedTuple

import numpy as np
import torch
from tabpfn.preprocessing.datamodel import FeatureSchema
from tabpfn.preprocessing.ensemble import TabPFNEnsemblePreprocessor
from tabpfn.preprocessing.steps import RemoveConstantFeaturesStep, ReshapeFeatureDistributionsStep
from tabpfn.preprocessing.torch import create_gpu_preprocessing_pipeline
from torch import Tensor

from tabpfn_ext.early_exit.light_steps import V2_DISTRIBUTIONS, lighter

MAX_ROWS_TO_SHARE = 10_000  # in longer tables, a member's seed can choose the rows for quantiles


class View(NamedTuple):
    """A member's fitted steps, in the order that they run."""

    columns: np.ndarray  # that it reads
    first_steps: tuple[Any, ...]  # the same objects for all members that they suit
    own_steps: tuple[Any, ...]
    torch_steps: Any  # tabpfn's last stage, which clips outliers; or None
    schema: FeatureSchema  # of that stage's input

    def finish(self, values: np.ndarray, fitting: bool) -> Tensor:
        features = torch.tensor(values, dtype=torch.float32)
        if self.torch_steps is None:
            return features
        rows = len(features) if fitting else 0
        return self.torch_steps(
            features, feature_schema=self.schema, num_train_rows=rows, use_fitted_cache=not fitting
        ).x


class MemberContext(NamedTuple):
    features: Tensor
    labels: Tensor  # in the member's own order of the classes


def fit_views(
    plan: TabPFNEnsemblePreprocessor, values: np.ndarray, labels: np.ndarray
) -> tuple[list[View], list[MemberContext]]:
    """Return each member's view, and the training rows as it sees them."""
    views, contexts, shared = [], [], {}
    for member, config in enumerate(plan.configs):
        rows = plan.subsample_row_indices[member] if plan.subsample_row_indices else slice(None)
        columns = plan.subsample_feature_indices[member]
        columns = np.arange(values.shape[1]) if columns is None else columns
        steps = tuple(step for step, _ in plan.pipelines[member].steps)
        # Steps that tabpfn moves to torch rely on notes in the schema, which light steps drop.
        steps = steps if plan.enable_gpu_preprocessing else tuple(map(lighter, steps))

        kind = config.preprocess_config if _can_share(plan, member, len(values)) else member
        if kind not in shared:
            schema = plan.feature_schema.slice_for_indices(columns.tolist())
            shared[kind] = steps[:2], _fit(steps[:2], values[rows].take(columns, axis=1), schema)
        first_steps, begun = shared[kind]

        features, schema = _fit(steps[2:], *begun)
        torch_steps = create_gpu_preprocessing_pipeline(
            config=config,
            keep_fitted_cache=True,
            enable_gpu_preprocessing=plan.enable_gpu_preprocessing,
            feature_schema=schema,
            n_train_samples=len(features),
            random_state=int(plan.pipeline_seeds[member]),
        )
        view = View(columns, first_steps, steps[2:], torch_steps, schema)
        order = getattr(config, "class_permutation", None)
        own_labels = torch.tensor(labels[rows] if order is None else order[labels[rows]]).long()
        views.append(view)
        contexts.append(MemberContext(view.finish(features, fitting=True), own_labels))
    return views, contexts


def apply_views(views: list[View], values: np.ndarray) -> list[Tensor]:
    """Return the queries as each member sees them."""
    shared = {view.first_steps: view.columns for view in views}
    begun = {steps: _transform(steps, values.take(read, axis=1)) for steps, read in shared.items()}
    return [
        view.finish(_transform(view.own_steps, begun[view.first_steps]), False) for view in views
    ]


def _can_share(plan: TabPFNEnsemblePreprocessor, member: int, rows: int) -> bool:
    """Whether a member's first two steps read the whole table, and leave nothing to chance."""
    return (
        [type(step) for step, _ in plan.pipelines[member].steps[:2]]
        == [RemoveConstantFeaturesStep, ReshapeFeatureDistributionsStep]
        and plan.configs[member].preprocess_config.name in V2_DISTRIBUTIONS
        and rows <= MAX_ROWS_TO_SHARE
        and plan.subsample_row_indices is None
        and plan.subsample_feature_indices[member] is None
    )


def _fit(
    steps: tuple[Any, ...], values: np.ndarray, schema: FeatureSchema
) -> tuple[np.ndarray, FeatureSchema]:
    """Not tabpfn's own pipeline, whose search for infinities costs a small table a tenth more."""
    for step in steps:
        result = step.fit_transform(values, schema)
        values, schema = _with_added_columns(result), result.feature_schema
        if result.X_added is not None:
            added, prefix = result.X_added.shape[1], step.added_feature_prefix()
            schema = schema.append_columns(result.modality_added, added, name_prefix=prefix)
    return values, schema


def _transform(steps: tuple[Any, ...], values: np.ndarray) -> np.ndarray:
    for step in steps:
        values = _with_added_columns(step.transform(values))
    return values


def _with_added_columns(result: Any) -> np.ndarray:
    return result.X if result.X_added is None else np.hstack([result.X, result.X_added])
