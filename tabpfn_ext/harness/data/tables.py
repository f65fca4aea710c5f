"""Loading a task's table from wherever it lives."""

from pathlib import Path

import pandas as pd

from tabpfn_ext.harness.data.cleaning import build_table
from tabpfn_ext.harness.data.folds import DEFAULT_FOLDS
from tabpfn_ext.harness.data.sources import BundledSource, FileSource, OpenMLSource
from tabpfn_ext.harness.data.table import Table
from tabpfn_ext.harness.data.tasks import TaskSpec

__all__ = ["Table", "TableError", "load_table"]


class TableError(ValueError):
    """A table cannot be had, or is unfit for classification. The message names the way out."""


def load_table(spec: TaskSpec, data_dir: Path | None) -> Table:
    """Load the task's table; with `data_dir`, OpenML's tables come from their offline copies."""
    try:
        match spec.source:
            case BundledSource(name):
                from sklearn import datasets

                frame, target = getattr(datasets, f"load_{name}")(as_frame=True).frame, "target"
            case OpenMLSource() if data_dir is not None:
                path = data_dir / spec.suite / f"{spec.folder_name}.parquet"
                frame, target = pd.read_parquet(path), "target"
            case FileSource(path, column):
                frame = pd.read_csv(path)
                target = column or frame.columns[-1]
            case _:
                raise ValueError("Give the offline copies with -i.")
        return build_table(frame, target, DEFAULT_FOLDS)
    except (OSError, ValueError) as error:
        raise TableError(f"Cannot load {spec.name}: {error}") from error
