"""Loading a task's table from wherever it lives."""

from pathlib import Path

from tabpfn_ext.datasets import tasks
from tabpfn_ext.datasets.bundled import read_bundled
from tabpfn_ext.datasets.cleaning import RawTable, build_table
from tabpfn_ext.datasets.dataset import Dataset
from tabpfn_ext.datasets.folds import DEFAULT_FOLDS
from tabpfn_ext.datasets.names import find_column
from tabpfn_ext.datasets.split_files import files_in, read_split_files
from tabpfn_ext.datasets.table_files import naming_file, read_whole
from tabpfn_ext.datasets.user_files import LabelledFile

__all__ = ["Dataset", "OutageError", "TableError", "load_dataset"]


class TableError(ValueError):
    """A table cannot be had, or is unfit for its task. The message names the way out."""


class OutageError(TableError):
    """OpenML is out of reach. The message is the same for every table, so say it once."""


def load_dataset(spec: tasks.TaskSpec, data_dir: Path | None) -> Dataset:
    """Load the task's table; with `data_dir`, a suite's OpenML tables are its offline copies."""
    n_folds = spec.folds if spec.folds and spec.folds > 1 else DEFAULT_FOLDS
    try:
        raw = _read(spec, data_dir)
        if not raw.ties and (spec.time or (spec.group and not spec.ungrouped)):
            raise ValueError(
                "`group` and `time` are for a single file; this table keeps its folds."
            )
        return build_table(raw._replace(type=spec.type or raw.type), n_folds)
    except MemoryError:
        raise TableError(f"Cannot load {spec.name}: out of memory. Use part of it.") from None
    except ConnectionError as error:
        raise OutageError(str(error)) from error
    except (OSError, ValueError) as error:
        raise TableError(f"Cannot load {spec.name}: {error}") from error


def _read(spec: tasks.TaskSpec, data_dir: Path | None) -> RawTable:
    match spec.source:
        case tasks.FileSource(paths):
            with files_in([_expanded(path, data_dir) for path in paths]) as files:
                first = LabelledFile(files[0], spec, "last" if spec.suite else "error")
                return read_split_files(first, files) if files[1:] else first.raw
        case tasks.UnsupportedSource(reason):
            raise ValueError(reason)
        case tasks.BundledSource(name):
            raw = read_bundled(name)
        case tasks.OpenMLSource(rows=rows) if data_dir is not None and spec.suite is not None:
            raw = _offline_copy(data_dir / spec.suite / f"{spec.folder_name}.parquet", rows)
        case tasks.OpenMLSource() as source:
            from tabpfn_ext.datasets.openml_tables import read_openml

            raw = read_openml(source, None if spec.target is None else str(spec.target))
    features = raw.frame.columns.drop(raw.target)
    dropped = [find_column("column to drop", name, features) for name in spec.drop]
    return raw._replace(frame=raw.frame.drop(columns=dropped))


def _expanded(path: Path, data_dir: Path | None) -> Path:
    """Put in AMLB's input folder: the one given with -i, or else OpenML's cache."""
    if path.parts[0] != tasks.INPUT_FOLDER:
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
