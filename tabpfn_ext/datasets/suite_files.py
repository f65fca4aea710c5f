"""Reading a suite from a YAML file in AMLB's format."""

import re
import unicodedata
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, StrictInt

from tabpfn_ext.datasets import tasks
from tabpfn_ext.datasets.names import unknown_name
from tabpfn_ext.datasets.yaml_files import read_yaml

DEFAULTS = "__defaults__"
AMLB_USER_FOLDER = "~/.config/automlbenchmark"
AMLB_ONLY_KEYS = {
    *("enabled", "description", "max_runtime_seconds", "cores", "max_mem_size_mb"),
    *("min_vol_size_mb", "ec2_instance_type", "ec2_volume_type", "openml_data_id", "features"),
    *("quantile_levels", "freq", "forecast_horizon_in_steps", "seasonality"),
    *("id_column", "timestamp_column"),
}
SKLEARN_TABLES = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def _one_of(kind: str, valid: tuple[str, ...]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in valid:
            raise unknown_name(kind, name, valid)
        return name

    return AfterValidator(check)


Text = Annotated[str, AfterValidator(lambda text: unicodedata.normalize("NFC", text.strip()))]
Texts = Annotated[tuple[Text, ...], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


class _Keys(pydantic.BaseModel, coerce_numbers_to_str=True):
    """The keys of a task, together with those of its `dataset` and its `source`."""

    name: Annotated[Text, Field(min_length=1)]
    id: Text | None = None
    folds: Annotated[PositiveInt, Field(le=tasks.MAX_FOLDS)] | None = None
    metric: Texts = ()
    target: StrictInt | Text | None = None
    type: Annotated[Text, _one_of("type", (*tasks.TASK_TYPES, "timeseries"))] | None = None
    group: Text | None = None
    time: Text | None = None
    drop: Texts = ()
    keep: Texts = ()
    path: Texts = ()  # AMLB reads a list as a training file, its test file, and so on
    train: Texts = ()
    test: Texts = ()
    file: Text | None = None
    sklearn: Annotated[Text, _one_of("scikit-learn table", SKLEARN_TABLES)] | None = None
    generated: Annotated[Text, _one_of("generated table", ("sine",))] | None = None
    openml_task: PositiveInt | None = None
    openml_task_id: PositiveInt | None = None
    openml_data: PositiveInt | None = None
    openml_dataset_id: PositiveInt | None = None
    rows: PositiveInt | None = None


def read_suite(path: Path, suite: str) -> list[tasks.TaskSpec]:
    """Return the file's enabled tasks, or say which entry is wrong."""
    entries = read_yaml(path, as_text=True)
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError(f"{path} must hold a list of tasks, each starting with `- name: ...`.")
    defaults: dict = next((entry for entry in entries if entry.get("name") == DEFAULTS), {})
    specs: dict[str, tasks.TaskSpec] = {}
    for position, entry in enumerate(entries, start=1):
        settings = _filled(defaults | {"name": None} | entry)
        try:
            if not pydantic.TypeAdapter(bool).validate_python(settings.get("enabled", True)):
                continue
            if entry is defaults:
                _validated(settings | _section(settings, "dataset") | _section(settings, "source"))
                continue
            spec = _spec(settings, suite, path.resolve().parent)
            if specs.setdefault(spec.name.casefold(), spec) is not spec:
                raise ValueError(f"The name {spec.name!r} is used twice.")
        except ValueError as error:
            raise ValueError(f"{path}, entry {position}: {_explain(error)}") from None
    if not specs:
        raise ValueError(f"{path} has no enabled task.")
    return list(specs.values())


def _filled(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _section(settings: dict[str, Any], name: str) -> dict[str, Any]:
    """Return the keys in `dataset` or `source`. A bare value there names the table's file."""
    keys = settings.get(name)
    return _filled(
        keys if isinstance(keys, dict) else {"path" if name == "dataset" else "file": keys}
    )


def _validated(keys: dict[str, Any]) -> _Keys:
    for key in keys.keys() - _Keys.model_fields.keys() - AMLB_ONLY_KEYS - {"dataset", "source"}:
        raise unknown_name("key", str(key), _Keys.model_fields)
    return _Keys.model_validate(keys)


def _explain(error: ValueError) -> str:
    if not isinstance(error, pydantic.ValidationError):
        return str(error)
    first = error.errors(include_input=False)[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    key = first["loc"][0] if first["loc"] else "enabled"
    return f"`{key}` is missing." if first["type"] == "missing" else f"`{key}`: {first['msg']}."


def _spec(settings: dict[str, Any], suite: str, folder: Path) -> tasks.TaskSpec:
    dataset, own = _section(settings, "dataset"), _section(settings, "source")
    dataset.pop("name", None)
    dataset_id, fold_dir = dataset.pop("id", None), None
    if own:  # then `dataset` describes the fold files that we write for AMLB
        fold_dir, _ = dataset.pop("path", None), dataset.pop("target", None)
    keys = _validated(settings | dataset | own)
    source, address = _source(keys, folder), None
    if isinstance(source, tasks.OpenMLSource):
        address = "openml.org/" + (
            f"t/{source.task_id}" if source.task_id else f"d/{source.data_id}"
        )
    return tasks.TaskSpec(
        name=keys.name,
        id=str(keys.id or address or dataset_id or keys.name),
        suite=suite,
        source=source,
        folds=keys.folds,
        metrics=keys.metric or None,
        fold_dir=fold_dir and str(fold_dir),
        **keys.model_dump(include=set(vars(tasks.TableOptions()))),
    )


def _source(keys: _Keys, folder: Path) -> tasks.Source:
    if keys.type == "timeseries":
        return tasks.UnsupportedSource("Forecasting time series is not supported.")
    if name := keys.sklearn or keys.generated:
        return tasks.BundledSource(name)
    ids = keys.openml_task or keys.openml_task_id, keys.openml_data or keys.openml_dataset_id
    if any(ids) and not keys.file:
        return tasks.OpenMLSource(*ids, keys.rows)
    pairs = [*chain(*zip(keys.train, keys.test, strict=False))]
    files = [keys.file] if keys.file else keys.path or pairs
    if not files or len(keys.train) != len(keys.test) or (len(files) > 1 and len(files) % 2):
        raise ValueError(
            "This task needs `openml_task_id`, a `source`, or a `dataset` with a `path` "
            "or with equally many `train` and `test` files."
        )
    for location in files:
        if "://" in location or "{output}" in location:
            return tasks.UnsupportedSource(f"{location!r} is no local path; download it first.")
    return tasks.FileSource(tuple(_path(location, folder) for location in files))


def _path(location: str, folder: Path) -> Path:
    """Resolve a path of the suite in `folder`. AMLB finds suites in `{user}/benchmarks`."""
    if location.startswith(tasks.INPUT_FOLDER):
        return Path(location)
    user = folder.parent if folder.name == "benchmarks" else AMLB_USER_FOLDER
    places = {"user": user, "root": folder.parent.parent}
    path = Path(re.sub(r"^\{(user|root)\}", lambda m: str(places[m[1]]), location)).expanduser()
    # AMLB's relative paths start from the working directory.
    return path.absolute() if path.exists() and not (folder / path).exists() else folder / path
