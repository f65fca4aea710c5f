"""A table's folds as files: pre-split ARFF for AMLB, and beside it what our workers take.

ARFF has no dates and no groups, and AMLB changes the names of columns and levels. So our adapters
read the folds just as our own runner makes them, and both hosts give the same predictions.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from arff import encode_string
from filelock import FileLock

from tabpfn_ext.amlb.host_dataset import FEATURES_FILE, ROWS_FILE
from tabpfn_ext.datasets.dataset import Dataset
from tabpfn_ext.datasets.tasks import TaskSpec
from tabpfn_ext.files import replacing, write_text
from tabpfn_ext.harness.workers.protocol import Fold, pack_frame

FORMAT_VERSION = 2  # part of the key: raise it when the files' content changes
FOLD_FILE = re.compile(r"[0-9a-f]{16}_((train|test)_\d+\.arff|rows_\d+\.json|features\.arrow)")
MISSING = "?"


def fold_folder(spec: TaskSpec, input_dir: Path) -> Path:
    """Return the folder that the task's `dataset.path` names, which must lie in `input_dir`."""
    prefix, _, inside = (spec.fold_dir or "").partition("/")
    if prefix != "{input}" or not inside or Path(inside).anchor or ".." in Path(inside).parts:
        raise ValueError(
            f"To run in AMLB, {spec.name} needs a `source` and "
            "a `dataset.path` below '{input}/' in its suite's YAML file."
        )
    return input_dir / inside


def write_fold_files(spec: TaskSpec, table: Dataset, input_dir: Path) -> Path:
    """Make the task's folder hold this table's folds and no others, and return it."""
    folder = fold_folder(spec, input_dir)
    fingerprints = [table.fingerprint(fold) for fold in range(table.n_folds)]
    groups = None if table.groups is None else table.groups.tolist()
    content = f"{FORMAT_VERSION}{fingerprints}{list(table.features)}{groups}"
    key = hashlib.sha256(content.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        for path in folder.iterdir():
            is_outdated = FOLD_FILE.fullmatch(path.name) and not path.name.startswith(key)
            if is_outdated or path.suffix == ".partial":
                path.unlink()
        if len(list(folder.glob(f"{key}_*"))) < 3 * table.n_folds + 1:
            _write(table, folder, key)
    return folder


def _write(table: Dataset, folder: Path, key: str) -> None:
    """Write the features once, and three files for each fold."""
    with replacing(folder / FEATURES_FILE.format(key=key)) as scratch:
        scratch.write_bytes(pack_frame(table.features))
    header, lines = _as_arff(table)
    for fold in range(table.n_folds):
        fingerprint = table.fingerprint(fold)
        rows_alone = vars(Fold.of(table, fold, b""))
        del rows_alone["features"]
        record = {"fingerprint": fingerprint, "rows": rows_alone}
        write_text(folder / ROWS_FILE.format(key=key, fold=fold), json.dumps(record))
        for part, rows in zip(("train", "test"), table.split(fold), strict=True):
            text = "".join(lines[row] for row in rows)
            file = folder / f"{key}_{part}_{fold}.arff"
            write_text(file, f"@relation {fingerprint}\n{header}@data\n{text}")


def _as_arff(table: Dataset) -> tuple[str, list[str]]:
    """Return the attribute declarations, and one line for each row."""
    header, columns = "", []
    for name, (_, column) in zip(
        _numbered(list(table.features)), table.features.items(), strict=True
    ):
        kind, cells = _as_cells(column)
        header += f"@attribute {name} {kind}\n"
        columns.append(cells)
    if classes := _numbered(table.classes):
        kind, cells = f"{{{','.join(classes)}}}", np.array(classes, dtype=object)[table.labels]
    else:
        kind, cells = _as_cells(pd.Series(table.labels))
    header += f"@attribute target {kind}\n"
    columns.append(cells)
    return header, [",".join(row) + "\n" for row in zip(*columns, strict=True)]


def _as_cells(column: pd.Series) -> tuple[str, np.ndarray]:
    codes, values = pd.factorize(column, sort=True)
    if column.dtype == np.float64 or values.empty:
        kind, texts = "real", [repr(value) for value in values.tolist()]
    elif isinstance(column.dtype, pd.CategoricalDtype):
        texts = _numbered(values)
        kind = f"{{{','.join(texts)}}}"
    else:
        # AMLB's ARFF reader has no date type, so dates travel as ISO text.
        kind, texts = "string", [_quoted(str(value)) for value in values]
    return kind, np.array([*texts, MISSING], dtype=object)[codes]


def _quoted(text: str) -> str:
    encoded = encode_string(text)
    return encoded if encoded != text else f"'{text}'"


def _numbered(names: Sequence[str]) -> list[str]:
    """Prefix positions, so that AMLB's lower-casing and sorting keep names apart and in order."""
    width = len(str(len(names) - 1))
    plain = (re.sub(r"[^a-z0-9]+", "_", name.lower())[:20] for name in names)
    return [f"{position:0{width}}_{name}" for position, name in enumerate(plain)]
