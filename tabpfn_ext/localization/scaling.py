"""The preprocessing that LE-TabPFN and Subsampled-TabPFN share."""

import numpy as np
import torch
from torch import Tensor

from tabpfn_ext.tables.encoding import Table, TableEncoder

LIMIT = 1e15  # squares must stay within float32


class FeatureScaler:
    """Fills gaps with the training mean, and brings each column to where float32 resolves it.

    The backbone rescales every context again, so this changes no column's meaning. Median and
    quartiles keep one wild value from pressing the rest of its column together.
    """

    def fit_transform(self, table: Table) -> Tensor:
        self._encoder = TableEncoder()
        values = self._encoder.fit_transform(table)
        self._fill = np.nanmean(values, axis=0)
        values = np.where(np.isnan(values), self._fill, values)
        low, self._centre, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(high > low, high - low, values.std(axis=0))
        self._spread = np.where(spread > 0, spread, 1)
        return self._scale(values)

    def transform(self, table: Table) -> Tensor:
        values = self._encoder.transform(table)
        return self._scale(np.where(np.isnan(values), self._fill, values))

    def _scale(self, values: np.ndarray) -> Tensor:
        scaled = (values - self._centre) / self._spread
        return torch.from_numpy(scaled.clip(-LIMIT, LIMIT).astype(np.float32))
