"""A table with its folds, in the one form that every source ends in."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

UNUSED, TRAIN, TEST = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features, labels and folds.

    A feature is float64, a category of sorted strings, a date or free text.
    """

    features: pd.DataFrame
    labels: np.ndarray  # (rows,), positions in `classes`; for regression, float64 values
    classes: tuple[str, ...]  # empty for regression
    roles: np.ndarray  # (folds, rows) of UNUSED, TRAIN or TEST
    notes: tuple[str, ...]
    content_digest: bytes
    source_rows: np.ndarray  # (rows,), each row's position among the rows of its file, from 0
    groups: np.ndarray | None = None  # (rows,), each row's entity, if entities group the folds

    @property
    def type(self) -> Literal["binary", "multiclass", "regression"]:
        if not self.classes:
            return "regression"
        return "binary" if len(self.classes) == 2 else "multiclass"

    @property
    def n_folds(self) -> int:
        return len(self.roles)

    def split(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of the fold's training rows and of its test rows."""
        roles = self._roles_in(fold)
        return np.flatnonzero(roles == TRAIN), np.flatnonzero(roles == TEST)

    def fingerprint(self, fold: int) -> str:
        """Identify the table's values and the fold's split."""
        digest = hashlib.sha256(self.content_digest + self._roles_in(fold).tobytes()).hexdigest()
        # The letter stops CSV readers from taking a digest such as 12e4... for a number.
        return f"t{digest[:15]}"

    def _roles_in(self, fold: int) -> np.ndarray:
        if not 0 <= fold < self.n_folds:
            raise ValueError(f"There is no fold {fold}: the folds are 0 to {self.n_folds - 1}.")
        return self.roles[fold]


def content_digest(columns: list[pd.Series]) -> bytes:
    """Hash the values, not the column names or pandas' way of storing them."""
    digest = hashlib.sha256()
    for column in columns:
        if column.dtype == np.float64:
            # Adding zero merges -0.0 with 0.0; NaN has many bit patterns.
            kind, values = "number", np.where(column.isna(), np.nan, column + 0.0).astype("<f8")
        elif column.dtype.kind == "M":
            kind, values = "date", column.to_numpy("datetime64[us]").astype("<i8")
        else:
            codes, texts = pd.factorize(column, sort=True)
            kind, values = json.dumps(list(texts)), codes.astype("<i8")
        digest.update(f"{kind}{len(values)}".encode())
        digest.update(values.tobytes())
    return digest.digest()
