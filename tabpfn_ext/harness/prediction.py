"""Fitting one framework on a labelled table, and writing its answers for new rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tabpfn_ext.datasets.loading import Dataset
from tabpfn_ext.files import replacing
from tabpfn_ext.harness.variants import Variant, described
from tabpfn_ext.harness.workers.fitting import (
    build_model,
    checked_estimates,
    checked_probabilities,
    fit_model,
)
from tabpfn_ext.harness.workers.process import available_cores
from tabpfn_ext.results.columns import problem_of
from tabpfn_ext.results.csv_text import as_cell, as_csv
from tabpfn_ext.tables.cells import as_strings
from tabpfn_ext.tables.targets import evident_bounds

ENOUGH_RESIDUALS = 1000


class Predictor:
    """A variant that is ready for `table`. One framework needs no worker, so it runs right here."""

    def __init__(self, variant: Variant, table: Dataset, seed: int) -> None:
        self._framework, self._table = variant.framework, table
        job = replace(variant.job(problem_of(table.type), seed), cores=available_cores())
        self._framework.check_type(job.type)
        try:
            self.job = replace(job, **vars(self._framework.prepare(job)))
            hardware = self._framework.load(self.job)
            self.model = build_model(self._framework, self.job)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{job.framework} cannot start. {error}") from error
        settings = described(
            backbone=self.job.columns.get("backbone"),
            device=hardware.device,
            engine=hardware.engine,
            params=job.params,
        )
        self.description = (
            f"{job.framework} on {len(table.labels):,} rows, {table.type}: {settings}"
        )

    def fit(self, coverage: float, with_folds: Callable[[], Dataset]) -> None:
        """Fit on all rows. A regressor's intervals are to hold the share `coverage` of targets.

        `with_folds` loads the table as a run would split it, for a regressor without quantiles.
        """
        self._quantiles = [(1 - coverage) / 2, (1 + coverage) / 2]
        self._margins = None
        if self.job.is_regression and not hasattr(self.model, "predict_quantiles"):
            self._margins = _conformal_margins(self._residuals(with_folds()), coverage)
            self._floor, self._ceiling = evident_bounds(self._table.labels)
        fit_model(self.model, self._table.features, self._table.labels, self._table.groups)

    def answers(self, features: pd.DataFrame) -> pa.Table:
        """Return `prediction`, and then a probability for each class or an interval."""
        if self.job.is_regression:
            estimates, bounds = self._estimates_and_bounds(features)
            values = np.c_[checked_estimates(estimates, len(features)), bounds]
            return pa.table([*values.T], ["prediction", "lower", "upper"])
        classes = self._table.classes
        predicted = self.model.predict_proba(features)
        probabilities = checked_probabilities(predicted, len(features), len(classes))
        likeliest = pa.DictionaryArray.from_arrays(probabilities.argmax(axis=1), list(classes))
        names = ["prediction", *(f"probability_{name}" for name in classes)]
        return pa.table([likeliest, *probabilities.T], names)

    def _estimates_and_bounds(self, features: pd.DataFrame) -> tuple[Any, Any]:
        if hasattr(self.model, "predict_with_quantiles"):
            return self.model.predict_with_quantiles(features, self._quantiles)
        estimates = self.model.predict(features)
        if self._margins is None:
            return estimates, self.model.predict_quantiles(features, self._quantiles)
        bounds = np.reshape(estimates, (-1, 1)) + self._margins
        return estimates, bounds.clip(self._floor, self._ceiling)

    def _residuals(self, table: Dataset) -> np.ndarray:
        """Return errors on held-out rows, from the last fold on: by time, it is the latest."""
        residuals = np.empty(0)
        for fold in reversed(range(table.n_folds)):
            train, test = table.split(fold)
            model = build_model(self._framework, self.job)
            groups = None if table.groups is None else table.groups[train]
            fit_model(model, table.features.iloc[train], table.labels[train], groups)
            estimates = checked_estimates(model.predict(table.features.iloc[test]), len(test))
            residuals = np.r_[residuals, table.labels[test] - estimates]
            if len(residuals) >= ENOUGH_RESIDUALS:
                break
        return residuals


def _conformal_margins(residuals: np.ndarray, coverage: float) -> np.ndarray:
    """Return what to add to an estimate for the bounds of its interval, by conformal prediction."""
    # A new residual is equally likely to fall into each of the n + 1 gaps between the sorted ones.
    outside = max(1, int((len(residuals) + 1) * (1 - coverage) / 2))
    return np.sort(residuals)[[outside - 1, -outside]]


def write_answers(
    predictor: Predictor, chunks: Iterable[tuple[pd.DataFrame, pd.DataFrame]], path: Path
) -> Iterator[int]:
    """Write each chunk's ids and answers, and yield its length. The file appears once whole."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        for number, (ids, features) in enumerate(chunks):
            answers = predictor.answers(features)
            if number == 0:
                file.write(as_csv([map(as_cell, [*ids, *answers.column_names])]).encode())
            cells = [_as_cells(as_strings(column)) for _, column in ids.items()]
            cells += [_as_cells(column.combine_chunks()) for column in answers.columns]
            lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
            file.writelines([text[0].as_buffer(), b"\n"])
            yield len(features)


def _as_cells(values: pa.Array) -> pa.Array:
    """Return values as CSV text. pyarrow's own writer would quote every word."""
    if pa.types.is_dictionary(values.type):
        return _as_cells(values.dictionary).take(values.indices)
    if not pa.types.is_string(values.type):
        return values.cast(pa.string())
    unusual = pc.match_substring_regex(values, r'^[^0-9A-Za-z]|[",\r\n]').fill_null(False)
    cells = [as_csv([[as_cell(text)]])[:-1] for text in values.filter(unusual).to_pylist()]
    return pc.replace_with_mask(values, unusual, pa.array(cells, pa.string()))
