"""Tasks, suites and tables from OpenML."""

import hashlib
import os
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import cast

import numpy as np
import openml
import pandas as pd
import pyarrow.parquet as pq
from openml.datasets import OpenMLDataset
from openml.tasks import OpenMLClassificationTask, OpenMLRegressionTask, OpenMLSupervisedTask

from tabpfn_ext.datasets.cleaning import RawTable
from tabpfn_ext.datasets.dataset import TEST, TRAIN, UNUSED
from tabpfn_ext.datasets.limits import CHUNK_CELLS
from tabpfn_ext.datasets.names import unknown_name
from tabpfn_ext.datasets.openml_client import (
    PassingError,
    api_url,
    ask,
    download,
    is_sound,
    parse_xml,
    patiently,
)
from tabpfn_ext.datasets.table_files import read_whole
from tabpfn_ext.datasets.tasks import OpenMLSource
from tabpfn_ext.files import replacing


def task_names(task_id: int) -> dict[int, str]:
    """Return the task's id with the name of its table."""
    return {task_id: patiently(lambda: _dataset(_task(task_id).dataset_id).name)}


def suite_task_names(suite_id: str) -> dict[int, str]:
    """Return the suite's task ids, each with a name of its own."""
    suite = patiently(lambda: ask(f"study/{suite_id}"))
    ids = [tag.text or "" for tag in suite.findall("{*}tasks/{*}task_id")]
    if not ids:
        raise ValueError(f"OpenML suite {suite_id} has no tasks.")
    listed = patiently(lambda: ask(f"task/list/limit/{len(ids)}/offset/0/task_id/{','.join(ids)}"))
    known = {task.findtext("{*}task_id"): task.findtext("{*}name") for task in listed}
    names = {int(task): known.get(task) or f"task_{task}" for task in ids}
    uses = Counter(name.casefold() for name in names.values())
    return {t: f"{name}_{t}" if uses[name.casefold()] > 1 else name for t, name in names.items()}


def read_openml(source: OpenMLSource, target: str | None) -> RawTable:
    """Return the table, with the task's folds if there is a task on that table."""
    return patiently(lambda: _read(source, target))


def _read(source: OpenMLSource, target: str | None) -> RawTable:
    task, notes = _task(source.task_id) if source.task_id else None, []
    if task and source.data_id not in (None, task.dataset_id):
        notes.append(
            f"OpenML task {task.task_id} is on dataset {task.dataset_id}, not {source.data_id}, "
            "so the folds are our own, not the task's."
        )
        task = None
    dataset = _dataset(task.dataset_id if task else cast(int, source.data_id))
    target = target or (task.target_name if task else dataset.default_target_attribute)
    if target is None:
        raise ValueError(f"OpenML names no target for dataset {dataset.id}; give a `target`.")
    roles = _roles(task) if task else None

    # The client's own `get_data` keeps pickles in the cache that AMLB's pandas cannot load.
    frame = read_whole(_data_file(dataset))
    if target not in frame:
        raise unknown_name("target column", target, frame.columns)
    ignored = {dataset.row_id_attribute, "__index_level_0__", *(dataset.ignore_attribute or ())}
    frame = frame[[name for name in frame if name == target or name not in ignored]]
    if roles is None:
        return RawTable(frame, target, notes=tuple(notes))
    if roles.shape[1] > len(frame):
        raise ValueError(f"The task's folds refer to rows beyond the table's {len(frame):,}.")
    kind = "regression" if isinstance(task, OpenMLRegressionTask) else "classification"
    return RawTable(
        frame, target, np.pad(roles, [(0, 0), (0, len(frame) - roles.shape[1])]), type=kind
    )


def _cached(kind: str, identifier: int | None, name: str) -> Path:
    """Return the place where the client keeps a file, so that it and AMLB share our downloads."""
    return Path(openml.config.get_cache_directory(), kind, str(identifier), name)


def _check_xml(path: Path) -> None:
    parse_xml(path.read_bytes())


def _task(task_id: int) -> OpenMLSupervisedTask:
    download(api_url(f"task/{task_id}"), _cached("tasks", task_id, "task.xml"), _check_xml)
    try:
        # The public `get_task` would download more.
        task = openml.tasks.functions._get_task_description(task_id)
    except (NotImplementedError, KeyError) as error:
        raise ValueError(f"The client cannot read OpenML task {task_id}: {error!r}") from error
    if not isinstance(task, OpenMLClassificationTask | OpenMLRegressionTask):
        raise ValueError(
            f"OpenML task {task_id} is {task.task_type.lower()}, not classification or regression."
        )
    return task


def _dataset(data_id: int) -> OpenMLDataset:
    description = _cached("datasets", data_id, "description.xml")
    download(api_url(f"data/{data_id}"), description, _check_xml)
    return openml.datasets.get_dataset(data_id, download_data=False)


def _data_file(dataset: OpenMLDataset) -> Path:
    """Fetch the table in the client's own order: Parquet, and ARFF if that fails."""
    parquet = _cached("datasets", dataset.id, f"dataset_{dataset.id}.pq")
    arff, check_arff = parquet.with_name("dataset.arff"), partial(_check_md5, dataset.md5_checksum)
    skip_parquet = os.environ.get("OPENML_SKIP_PARQUET", "").lower() == "true"
    if (
        dataset._parquet_url
        and not skip_parquet
        and (parquet.exists() or not is_sound(arff, check_arff))
    ):
        with suppress(PassingError, ValueError):
            download(dataset._parquet_url, parquet, pq.read_metadata)
            return parquet
    download(str(dataset.url), arff, check_arff)
    return arff


def _check_md5(expected: str | None, path: Path) -> None:
    content = path.read_bytes()
    forms = (content, content.replace(os.linesep.encode(), b"\n"))  # the client writes it as text
    if expected and all(
        hashlib.md5(f, usedforsecurity=False).hexdigest() != expected for f in forms
    ):
        raise ValueError("the table's checksum is wrong")


def _roles(task: OpenMLSupervisedTask) -> np.ndarray:
    """Return the folds of the task's first repeat, as AMLB does."""
    listed = _cached("tasks", task.task_id, "datasplits.arff")
    parsed = listed.with_name("first_repeat.npy")  # far smaller, and read at once
    if not is_sound(parsed, np.load):
        url = str(task.estimation_procedure["data_splits_url"])
        download(url, listed, lambda path: _parse_splits(task, path, parsed))
    return np.load(parsed)


def _parse_splits(task: OpenMLSupervisedTask, path: Path, parsed: Path) -> None:
    """Store each row's role in each fold. The file has a line for each, in every repeat."""
    n_folds = int((task.estimation_procedure["parameters"] or {}).get("number_folds") or 1)
    with suppress(ValueError, KeyError), path.open("rb") as file:
        header = takewhile(lambda line: not line.lower().startswith(b"@data"), file)
        names = [line.split()[1].decode() for line in header if line.lower().startswith(b"@attr")]
        kinds = {"type": pd.CategoricalDtype(["TRAIN", "TEST"]), "rowid": "uint32", "fold": "uint8"}
        chunks = pd.read_csv(file, names=names, dtype=kinds, comment="%", chunksize=CHUNK_CELLS)
        rows = pd.concat(chunk.loc[chunk["repeat"] == 0, list(kinds)] for chunk in chunks)
        sizes = np.bincount(rows["fold"])
        if len(sizes) >= n_folds and sizes.min() == sizes.max() and rows["type"].notna().all():
            roles = np.full((len(sizes), rows["rowid"].max() + 1), UNUSED, np.int8)
            roles[rows["fold"], rows["rowid"]] = np.where(rows["type"] == "TEST", TEST, TRAIN)
            if np.count_nonzero(roles) == len(rows):  # no row is listed twice in a fold
                with replacing(parsed) as scratch, scratch.open("wb") as stored:
                    return np.save(stored, roles)
    raise ValueError(f"the folds of OpenML task {task.task_id} are damaged")
