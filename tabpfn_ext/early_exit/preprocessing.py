"""tabpfn's own preprocessing and ensemble, taken out of a stock classifier that runs no model."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
from tabpfn import TabPFNClassifier
from tabpfn.base import ModelSpecs, clean_predict_input
from torch import Tensor

from tabpfn_ext.backbone.network import Network
from tabpfn_ext.tables.encoding import Table, TableCleaner


class StockInput:
    """Any table as the float array that tabpfn reads as it would read the clean table.

    An array spares tabpfn's slow path through pandas. Text categories become their sorted
    codes, and -1 if unknown, as they would there.
    """

    def fit_transform(self, table: Table) -> np.ndarray:
        self._cleaner = TableCleaner(table)
        columns = self._cleaner(table)
        categories = {
            position: column.categories
            for position, column in enumerate(columns)
            if isinstance(column, pd.Categorical)
        }
        self.categorical = list(categories)
        self._text = {at: known for at, known in categories.items() if known.dtype.kind != "f"}
        return self._stack(columns)

    def transform(self, table: Table) -> np.ndarray:
        return self._stack(self._cleaner(table))

    def _stack(self, columns: list[Any]) -> np.ndarray:
        for position, known in self._text.items():
            column = columns[position]
            columns[position] = np.where(
                column.isna(), np.nan, known.get_indexer(np.asarray(column))
            )
        return np.column_stack([np.asarray(column, np.float64) for column in columns])


class StockEnsemble:
    """Each member's view of a table: `contexts[i]` holds its features and permuted labels."""

    def __init__(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        categorical: list[int],
        network: Network,
        members: int,
        seed: int,
    ) -> None:
        no_model = torch.nn.Module()
        no_model.weight = torch.nn.Parameter(torch.zeros(1))  # tabpfn asks for its device
        self._stock = TabPFNClassifier(
            n_estimators=members,
            categorical_features_indices=categorical or None,
            model_path=ModelSpecs(no_model, network.config, network.inference_config),
            device="cpu",
            ignore_pretraining_limits=True,
            inference_precision=torch.float32,
            fit_mode="fit_preprocessors",
            random_state=seed,
        )
        with warnings.catch_warnings():  # its advice names options that only it has
            warnings.simplefilter("ignore", UserWarning)
            self._stock.fit(values, labels)
        self._members = self._stock.executor_.ensemble_members
        self.contexts: list[tuple[Tensor, Tensor]] = []
        for member in self._members:
            if member.gpu_preprocessor is not None:
                member.gpu_preprocessor.keep_fitted_cache = True
            features = _torch_steps(member, member.X_train, fitting=True)
            self.contexts.append((features, torch.tensor(member.y_train, dtype=torch.long)))
            member.X_train = None

    def transform(self, values: np.ndarray) -> list[Tensor]:
        clean = clean_predict_input(self._stock, values)
        return [
            _torch_steps(member, member.transform_X_test(clean), fitting=False)
            for member in self._members
        ]

    def probabilities(self, logits: list[Tensor]) -> Tensor:
        """Average the members' logits (rows, outputs) as tabpfn does: (rows, classes)."""
        identity = np.arange(self._stock.n_classes_)
        orders = (member.config.class_permutation for member in self._members)
        by_class = [
            each[:, identity if order is None else order]
            for each, order in zip(logits, orders, strict=True)
        ]
        return self._stock.logits_to_probabilities(torch.stack(by_class).double())


def _torch_steps(member: Any, values: Any, fitting: bool) -> Tensor:
    features = torch.tensor(np.asarray(values), dtype=torch.float32)
    if member.gpu_preprocessor is None:
        return features
    return member.gpu_preprocessor(
        features,
        feature_schema=member.feature_schema,
        num_train_rows=len(features) if fitting else 0,
        use_fitted_cache=not fitting,
    ).x
