"""What travels between a host and a worker, which may have other versions of every library.

So their messages are pickles of our own classes and built-in types alone, and tables are Arrow.
A request is an operation's name and its arguments; the answer is a `Reply` or a `WorkerError`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

    from tabpfn_ext.datasets.dataset import Dataset


@dataclass(frozen=True)
class Fold:
    """All that a model may see. The test rows' labels are not part of it."""

    features: bytes = field(repr=False)  # the whole table, from `pack_frame`
    train: list[int]
    test: list[int]
    train_labels: list[int] | list[float]  # class positions, or the targets of a regression
    n_classes: int  # 0 for regression
    train_groups: list[int] | None = None  # each row's entity, if test rows are of other entities

    @classmethod
    def of(cls, table: Dataset, fold: int, features: bytes) -> Fold:
        """Return one of a table's folds. `features` are its own, packed once for all of them."""
        train, test = table.split(fold)
        labels = table.labels[train].tolist()
        groups = None if table.groups is None else table.groups[train].tolist()
        return cls(features, train.tolist(), test.tolist(), labels, len(table.classes), groups)

    def seconds_to_fit(self, seconds: float | None) -> float | None:
        """Leave prediction its share of the fold's time: a row costs it no more than in fitting."""
        return seconds and seconds * len(self.train) / (len(self.train) + len(self.test))


class Reply(NamedTuple):
    value: Any
    notes: list[str]  # the warnings on the way
    log: str  # what a fold printed


class WorkerError(ValueError):
    """A request failed. The message has the form `Type: reason`, and `log` has the traceback.

    A refusal is the framework's verdict on its settings, unlike a crash or a failed download.
    """

    def __init__(
        self, message: str, log: str = "", is_refusal: bool = False, may_lack_memory: bool = False
    ) -> None:
        super().__init__(message)
        self.log, self.is_refusal, self.may_lack_memory = log, is_refusal, may_lack_memory
        self.__notes__ = [f"In the worker:\n{log}"] if log else []  # printed with a traceback


def pack_frame(frame: pd.DataFrame) -> bytes:
    import pyarrow as pa

    return pa.ipc.serialize_pandas(frame, nthreads=1, preserve_index=False).to_pybytes()


def unpack_frame(blob: bytes) -> pd.DataFrame:
    import pyarrow as pa

    # Without its metadata, the frame does not depend on the sender's version of pandas.
    return pa.ipc.open_stream(blob).read_all().to_pandas(ignore_metadata=True)
