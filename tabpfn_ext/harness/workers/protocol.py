"""What travels between a host and a worker: JSON and Arrow, which any two Pythons share.

A request is `{"op": name, **arguments}` and a blob. A reply is
`{"value": ..., "notes": [text]}` or `{"error": text, "is_refusal": bool, "may_lack_memory": bool}`.
Both hold what a fold printed under `"log"`.
"""

from __future__ import annotations

import ast
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tabpfn_ext.harness.definitions import Job

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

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

    @property
    def rows(self) -> dict[str, Any]:
        """Every field but the features. These travel as JSON."""
        return {name: value for name, value in vars(self).items() if name != "features"}


class Loaded(NamedTuple):
    """What a worker reports once a job's model is ready."""

    hardware: dict[str, Any]  # result columns
    notes: list[str]


def send(connection: Connection, message: dict[str, Any], blob: bytes = b"") -> None:
    connection.send_bytes(json.dumps(message).encode())
    connection.send_bytes(blob)


def receive(connection: Connection) -> tuple[dict[str, Any], bytes]:
    return json.loads(connection.recv_bytes()), connection.recv_bytes()


def pack_job(job: Job) -> dict[str, Any]:
    # JSON would turn a tuple into a list, and an integer key into text.
    return {**vars(job), "params": repr(job.params)}


def unpack_job(packed: dict[str, Any]) -> Job:
    return Job(**{**packed, "params": ast.literal_eval(packed["params"])})


def pack_frame(frame: pd.DataFrame) -> bytes:
    import pyarrow as pa

    return pa.ipc.serialize_pandas(frame, nthreads=1, preserve_index=False).to_pybytes()


def unpack_frame(blob: bytes) -> pd.DataFrame:
    import pyarrow as pa

    # Without its metadata, the frame does not depend on the sender's version of pandas.
    return pa.ipc.open_stream(blob).read_all().to_pandas(ignore_metadata=True)
