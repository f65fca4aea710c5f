"""Each ensemble member's view of a table, as tabpfn plans it."""

from typing import Any

import numpy as np
import torch
from tabpfn.preprocessing.ensemble import TabPFNEnsemblePreprocessor
from torch import Tensor

from tabpfn_ext.early_exit.light_steps import CommonSteps, LightMember, follows_v2


class Views:
    """v2's usual plan runs through our light steps, and any other through tabpfn's own.

    `contexts` has each member's training rows, and their labels in its own order of the classes.
    """

    def __init__(
        self, plan: TabPFNEnsemblePreprocessor, values: np.ndarray, labels: np.ndarray
    ) -> None:
        self._members: list[Any]
        self._common = None
        if follows_v2(plan, values):
            self._common = CommonSteps(values, plan.feature_schema)
            begun = self._common(values)
            settings = zip(plan.configs, plan.pipeline_seeds.tolist(), strict=True)
            self._members = [LightMember(config, seed, begun, labels) for config, seed in settings]
        else:
            self._members = plan.fit_transform_ensemble_members(values, labels)
        self.contexts: list[tuple[Tensor, Tensor]] = []
        for member in self._members:
            features, member.X_train = _finished(member, member.X_train, fitting=True), None
            self.contexts.append((features, torch.tensor(member.y_train).long()))

    def transform(self, values: np.ndarray) -> list[Tensor]:
        """Return the queries as each member sees them."""
        begun = self._common(values) if self._common else values
        return [_finished(each, each.transform_X_test(begun), False) for each in self._members]


def _finished(member: Any, view: Any, fitting: bool) -> Tensor:
    """tabpfn's last stage runs in torch, and clips outliers."""
    features = torch.tensor(np.asarray(view), dtype=torch.float32)
    if member.gpu_preprocessor is None:
        return features
    rows = len(features) if fitting else 0
    return member.gpu_preprocessor(
        features, member.feature_schema, num_train_rows=rows, use_fitted_cache=not fitting
    ).x
