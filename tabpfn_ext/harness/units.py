"""A unit of work: one run on one fold of one task."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tabpfn_ext.datasets.benchmarks import TaskSpec
from tabpfn_ext.datasets.loading import Dataset
from tabpfn_ext.harness.runs import Run
from tabpfn_ext.harness.workers.protocol import Fold
from tabpfn_ext.results.csv_text import as_csv
from tabpfn_ext.results.outcome import Outcome
from tabpfn_ext.results.rows import predictions_csv


@dataclass
class Unit:
    run: Run
    task: TaskSpec
    fold: int
    table: Dataset | None  # None if it could not be loaded
    features: bytes = b""  # the table's, packed once for all of its units

    @cached_property
    def key(self) -> tuple[str, str]:
        """The unit's name, and its table's fingerprint."""
        fingerprint = self.table.fingerprint(self.fold) if self.table else ""
        return self.run.unit_name(self.task, self.fold), fingerprint

    def model_input(self) -> Fold:
        assert self.table
        return Fold.of(self.table, self.fold, self.features)

    def truth(self) -> np.ndarray:
        return self.table.labels[self.table.split(self.fold)[1]] if self.table else np.empty(0)

    def columns(self) -> dict[str, Any]:
        """The result columns that do not depend on the outcome."""
        return self.run.identity | {
            "id": self.task.id,
            "task": self.task.name,
            "fold": self.fold,
            "type": self.table.type if self.table else "",
            "precision": "",  # the model reports what it used
            "unit": self.key[0],
            "data_fingerprint": self.key[1],
        }

    def files(self, outcome: Outcome) -> dict[str, str]:
        """The text of the fold's predictions, and of the rows that they belong to, by file name.

        The rows have a file of their own, because AMLB takes any further column for a class.
        """
        if outcome.error or not self.table:
            return {}
        source_rows = self.table.source_rows[self.table.split(self.fold)[1]]
        return {
            "predictions.csv": predictions_csv(outcome, self.truth(), self.table.classes),
            "rows.csv": as_csv([["row"], *source_rows[:, None].tolist()]),
        }
