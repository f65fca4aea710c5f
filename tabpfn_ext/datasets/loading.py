"""Loading a task's table from wherever it lives."""

from collections.abc import Sequence
from pathlib import Path

from tabpfn_ext.datasets.bundled import read_bundled
from tabpfn_ext.datasets.cleaning import RawTable, build_table
from tabpfn_ext.datasets.dataset import Dataset
from tabpfn_ext.datasets.folds import DEFAULT_FOLDS
from tabpfn_ext.datasets.names import find_column
from tabpfn_ext.datasets.sources import (
    INPUT_FOLDER,
    BundledSource,
    FileSource,
    OpenMLSource,
    SplitFilesSource,
    UnsupportedSource,
)
from tabpfn_ext.datasets.split_files import files_in, pair_up, read_split_files
from tabpfn_ext.datasets.table_files import naming_file, read_whole
from tabpfn_ext.datasets.tasks import TaskSpec
from tabpfn_ext.datasets.user_files import NO_GROUPS, LabelledFile

__all__ = ["Dataset", "OutageError", "TableError", "load_dataset"]


class TableError(ValueError):
    """A table cannot be had, or is unfit for its task. The message names the way out."""


class OutageError(TableError):
    """OpenML is out of reach. The message is the same for every table, so say it once."""


def load_dataset(spec: TaskSpec, data_dir: Path | None) -> Dataset:
    """Load the task's table; with `data_dir`, a suite's OpenML tables are its offline copies."""
    n_folds = spec.folds if spec.folds and spec.folds > 1 else DEFAULT_FOLDS
    try:
        return build_table(_read(spec, data_dir), n_folds, spec.type)
    except MemoryError:
        raise TableError(f"Cannot load {spec.name}: out of memory. Use part of it.") from None
    except ConnectionError as error:
        raise OutageError(str(error)) from error
    except (OSError, ValueError) as error:
        raise TableError(f"Cannot load {spec.name}: {error}") from error


def _read(spec: TaskSpec, data_dir: Path | None) -> RawTable:
    match spec.source:
        case FileSource(path, target):
            with files_in(_expanded(path, data_dir)) as files:
                if len(files) == 1:
                    return _labelled_file(files[0], target, spec).raw
                return _read_folds(*pair_up(files, path), target, spec)
        case SplitFilesSource(train, test, target):
            pairs = ([_expanded(path, data_dir) for path in part] for part in (train, test))
            return _read_folds(next(pairs), next(pairs), target, spec)
        case UnsupportedSource(reason):
            raise ValueError(reason)
    _refuse_own_split(spec)
    match spec.source:
        case BundledSource(name):
            raw = read_bundled(name)
        case OpenMLSource(rows=rows) if data_dir is not None and spec.suite is not None:
            raw = _offline_copy(data_dir / spec.suite / f"{spec.folder_name}.parquet", rows)
        case OpenMLSource() as source:
            from tabpfn_ext.datasets.openml_tables import read_openml

            raw = read_openml(source)
    features = raw.frame.columns.drop(raw.target)
    dropped = [find_column("column to drop", name, features) for name in spec.drop]
    return raw._replace(frame=raw.frame.drop(columns=dropped))


def _labelled_file(path: Path, target: str | int | None, spec: TaskSpec) -> LabelledFile:
    options = spec.type, spec.group, spec.time, spec.drop, spec.keep
    return LabelledFile(path, target, *options, default_target="last" if spec.suite else "error")


def _read_folds(
    train: Sequence[Path], test: Sequence[Path], target: str | int | None, spec: TaskSpec
) -> RawTable:
    _refuse_own_split(spec)
    return read_split_files(_labelled_file(train[0], target, spec), train, test)


def _refuse_own_split(spec: TaskSpec) -> None:
    if spec.time or (spec.group or NO_GROUPS).lower() != NO_GROUPS:
        raise ValueError("`group` and `time` are for a single file; this table keeps its folds.")


def _expanded(path: Path, data_dir: Path | None) -> Path:
    """Put in AMLB's input folder: the one given with -i, or else OpenML's cache."""
    if path.parts[0] != INPUT_FOLDER:
        return path
    if data_dir is None:
        import openml

        data_dir = Path(openml.config.get_config_as_dict()["cachedir"])
    return data_dir.joinpath(*path.parts[1:])


def _offline_copy(path: Path, full_rows: int | None) -> RawTable:
    if not path.is_file():
        raise ValueError(
            f"There is no offline copy {path}. Add it, or use OpenML: "
            "leave out -i and unset TABPFN_EXT_DATA."
        )
    with naming_file(path):
        raw = RawTable(read_whole(path), "target")
    if raw.target not in raw.frame:
        raise ValueError(f"The offline copy {path} needs a column named {raw.target!r}.")
    if full_rows and len(raw.frame) < full_rows:
        note = (
            f"The offline copy is a subset, {len(raw.frame):,} of {full_rows:,} rows: "
            "its scores are not comparable with the full table's."
        )
        return raw._replace(notes=(note,))
    return raw
