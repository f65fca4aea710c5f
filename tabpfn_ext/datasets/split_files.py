"""Tables that come already split: pairs of training and test files, in a folder or an archive."""

import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from tabpfn_ext.datasets.cleaning import RawTable
from tabpfn_ext.datasets.dataset import TEST, TRAIN, UNUSED
from tabpfn_ext.datasets.limits import check_size
from tabpfn_ext.datasets.names import listing
from tabpfn_ext.datasets.table_files import naming_file, read_whole
from tabpfn_ext.datasets.user_files import LabelledFile
from tabpfn_ext.tables.cells import spell
from tabpfn_ext.tables.copies import find_copies

ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tbz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz")
FOLD_FILE = re.compile(r"(?:.*[_-])?(train|test)(?:[_-](\d+))?(?:\.\w+)+")


@contextmanager
def files_in(paths: list[Path]) -> Iterator[list[Path]]:
    """Yield `paths`, or the files in the one folder or archive, which is unpacked meanwhile."""
    if paths[0].is_file() and paths[0].name.lower().endswith(ARCHIVES):
        with TemporaryDirectory() as folder:
            with naming_file(paths[0]):
                _unpack(paths[0], Path(folder))
            yield _in_pairs(Path(folder), paths[0])
    else:
        yield _in_pairs(paths[0], paths[0]) if paths[0].is_dir() else paths


def _in_pairs(folder: Path, origin: Path) -> list[Path]:
    """Return each fold's training and test file, by AMLB's names, or else the only file."""
    files = [file for file in folder.rglob("[!.]*") if file.is_file()]
    if len(files) == 1:
        return files
    matches = ((FOLD_FILE.fullmatch(path.name), path) for path in files)
    found = sorted((int(m[2] or 0), m[1] == "test", path) for m, path in matches if m)
    if not found or len(found) % 2 or any(f[:2] != divmod(at, 2) for at, f in enumerate(found)):
        raise ValueError(f"{origin} must hold one x_train_N and one x_test_N file for N = 0, 1...")
    return [path for *_, path in found]


def _unpack(path: Path, folder: Path) -> None:
    """Give each file a numbered folder and its bare name, so that none can land outside."""
    archive: Any
    try:
        with zipfile.ZipFile(path) if zipfile.is_zipfile(path) else tarfile.open(path) as archive:
            if isinstance(archive, zipfile.ZipFile):
                members = [(m.filename, m.file_size, m) for m in archive.filelist if not m.is_dir()]
            else:
                members = [(m.name, m.size, m) for m in archive if m.isfile()]
            check_size(n_bytes=sum(size for _, size, _ in members))
            open_member = getattr(archive, "extractfile", archive.open)
            for number, (name, _, member) in enumerate(members):
                (folder / str(number)).mkdir()
                with (folder / str(number) / Path(name).name).open("wb") as file:
                    shutil.copyfileobj(open_member(member), file)
    except (zipfile.BadZipFile, tarfile.TarError) as error:
        raise ValueError(f"The archive cannot be unpacked ({error}).") from error


def read_split_files(first: LabelledFile, paths: Sequence[Path]) -> RawTable:
    """Read each fold's training and test file as one table, with the types of the first file."""
    frames, notes = [first.frame], list(first.raw.notes)
    for path in paths[1:]:
        with naming_file(path):
            frames.append(first.convert(read_whole(path, first.names, notes.append), labelled=True))
        check_size(sum(map(len, frames)), first.frame.shape[1])
    nominal = dict.fromkeys(first.frame.select_dtypes("category"), "category")
    frame = pd.concat(frames, ignore_index=True).astype(nominal)
    fold, is_test = np.divmod(np.repeat(np.arange(len(paths)), [*map(len, frames)]), 2)
    roles = np.where(fold == np.unique(fold)[:, None], np.where(is_test, TEST, TRAIN), UNUSED)
    for at, (train, test) in enumerate(zip(paths[::2], paths[1::2], strict=True)):
        notes += _check_pair(frame[fold == at], len(frames[2 * at]), first, train.name, test.name)
    rows = np.concatenate([first.source_rows, *(np.arange(len(part)) for part in frames[1:])])
    raw = RawTable(frame, first.target, roles.astype(np.int8), tuple(notes), first.type)
    return raw._replace(typed=True, source_rows=rows)


def _check_pair(
    rows: pd.DataFrame, n_train: int, first: LabelledFile, train: str, test: str
) -> list[str]:
    """Refuse a test file whose score would mean nothing, and note one that repeats some rows."""
    labels, n_test = rows[first.target].to_numpy(), len(rows) - n_train
    if first.type != "regression":
        parts = np.split(labels, [n_train])
        known, tested = (sorted(map(spell, pd.unique(part[pd.notna(part)]))) for part in parts)
        if tested and not set(known) & set(tested):
            raise ValueError(
                f"{train} and {test} share no class: one has {listing(known)}, "
                f"and the other {listing(tested)}."
            )
    copies = find_copies(rows.drop(columns=first.target), labels)
    repeated = 0 if copies is None else np.isin(copies[n_train:], copies[:n_train]).sum()
    hashes = pd.util.hash_pandas_object(rows, index=False).to_numpy()
    if repeated >= 0.9 * n_test or np.array_equal(hashes[:n_train], hashes[n_train:]):
        raise ValueError(f"The test rows in {test} are training rows in {train}.")
    return [f"{repeated:,} of {n_test:,} rows in {test} are also in {train}."] if repeated else []
