"""Reading a suite from a YAML file in AMLB's format."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    StrictInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from tabpfn_ext.datasets import sources
from tabpfn_ext.datasets.names import unknown_name
from tabpfn_ext.datasets.tasks import MAX_FOLDS, TASK_TYPES, TaskSpec
from tabpfn_ext.datasets.yaml_files import read_yaml

DEFAULTS = "__defaults__"
AMLB_USER_FOLDER = "~/.config/automlbenchmark"


def _one_of(kind: str, valid: tuple[str, ...]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in valid:
            raise unknown_name(kind, name, valid)
        return name

    return AfterValidator(check)


Text = Annotated[str, AfterValidator(lambda text: unicodedata.normalize("NFC", text.strip()))]
Texts = Annotated[tuple[Text, ...], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


class _Keys(BaseModel):
    """The keys that may stand in a task, in its `dataset` or in its `source`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    shorthand: ClassVar[str] = ""  # the key that a bare value stands for
    amlb_only: ClassVar[str] = ""  # keys that AMLB uses and we do not

    target: StrictInt | Text | None = None
    type: Annotated[Text, _one_of("type", (*TASK_TYPES, "timeseries"))] | None = None
    group: Text | None = None
    time: Text | None = None
    drop: Texts = ()
    keep: Texts = ()

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, keys: Any) -> Any:
        keys = keys if isinstance(keys, dict) else {cls.shorthand: keys}
        for key in keys:
            if key not in cls.model_fields and key not in cls.amlb_only.split():
                raise unknown_name("key", str(key), cls.model_fields)
        return {key: value for key, value in keys.items() if value is not None}


class _Dataset(_Keys):
    shorthand = "path"
    amlb_only = (
        "name features freq forecast_horizon_in_steps seasonality id_column timestamp_column"
    )

    id: Text | None = None
    path: Texts = ()  # AMLB reads a list as a training file, its test file, and so on
    train: Texts = ()
    test: Texts = ()


class _Source(_Keys):
    shorthand = "file"

    file: Text | None = None
    sklearn: Annotated[Text, _one_of("scikit-learn table", sources.SKLEARN_TABLES)] | None = None
    generated: Annotated[Text, _one_of("generated table", sources.GENERATED_TABLES)] | None = None
    openml_task: PositiveInt | None = None
    openml_data: PositiveInt | None = None
    rows: PositiveInt | None = None


class _Task(_Keys):
    amlb_only = (
        "enabled description max_runtime_seconds cores max_mem_size_mb min_vol_size_mb "
        "quantile_levels ec2_instance_type ec2_volume_type openml_data_id"
    )

    name: Annotated[Text, Field(min_length=1)]
    id: Text | None = None
    folds: Annotated[PositiveInt, Field(le=MAX_FOLDS)] | None = None
    metric: Texts = ()
    openml_task_id: PositiveInt | None = None
    openml_dataset_id: PositiveInt | None = None
    dataset: _Dataset = _Dataset()
    source: _Source | None = None

    def setting(self, key: str) -> Any:
        """Look a key up. Beside a `source`, `dataset.target` describes AMLB's fold files."""
        places = [self.source, None if self.source and key == "target" else self.dataset, self]
        values = (getattr(place, key) for place in places if place)
        return next((value for value in values if value not in (None, ())), None)


def read_suite(path: Path, suite: str) -> list[TaskSpec]:
    """Return the file's enabled tasks, or say which entry is wrong."""
    entries = read_yaml(path, as_text=True)
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError(f"{path} must hold a list of tasks, each starting with `- name: ...`.")
    defaults: dict = next((entry for entry in entries if entry.get("name") == DEFAULTS), {})
    tasks: dict[str, TaskSpec] = {}
    for position, entry in enumerate(entries, start=1):
        settings = defaults | {"name": None} | entry
        try:
            if not TypeAdapter(bool).validate_python(
                settings.get("enabled") in (None, "") or settings["enabled"]
            ):
                continue
            task = _Task.model_validate(settings)
            if entry is defaults:
                continue
            spec = _spec(task, suite, path.resolve().parent)
            if tasks.setdefault(spec.name.casefold(), spec) is not spec:
                raise ValueError(f"The name {spec.name!r} is used twice.")
        except ValueError as error:
            raise ValueError(f"{path}, entry {position}: {_explain(error)}") from None
    if not tasks:
        raise ValueError(f"{path} has no enabled task.")
    return list(tasks.values())


def _explain(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors(include_input=False)[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    key = ".".join(part for part in first["loc"][:2] if isinstance(part, str)) or "enabled"
    return f"`{key}` is missing." if first["type"] == "missing" else f"`{key}`: {first['msg']}."


def _spec(task: _Task, suite: str, folder: Path) -> TaskSpec:
    source = _source(task, folder)
    address = None
    if isinstance(source, sources.OpenMLSource):
        address = (
            f"openml.org/t/{source.task_id}" if source.task_id else f"openml.org/d/{source.data_id}"
        )
    return TaskSpec(
        name=task.name,
        id=task.id or address or task.dataset.id or task.name,
        suite=suite,
        source=source,
        folds=task.folds,
        metrics=task.metric or None,
        fold_dir=task.dataset.path[0] if task.source and task.dataset.path else None,
        type=task.setting("type"),
        group=task.setting("group"),
        time=task.setting("time"),
        drop=task.setting("drop") or (),
        keep=task.setting("keep") or (),
    )


def _source(task: _Task, folder: Path) -> sources.Source:
    target, own, dataset = task.setting("target"), task.source, task.dataset
    task_id, data_id = (
        (own.openml_task, own.openml_data) if own else (task.openml_task_id, task.openml_dataset_id)
    )
    if task.setting("type") == "timeseries":
        return sources.UnsupportedSource("Forecasting time series is not supported.")
    if own and (name := own.sklearn or own.generated):
        return sources.BundledSource(name)
    if (task_id or data_id) and not (own and own.file):
        name = None if target is None else str(target)
        return sources.OpenMLSource(task_id, data_id, name, own.rows if own else None)
    if own and not own.file:
        raise ValueError("`source` needs `file`, `openml_task`, `openml_data` or `sklearn`.")
    files = (own.file,) if own and own.file else dataset.path
    train, test = (files[::2], files[1::2]) if files else (dataset.train, dataset.test)
    for location in (*train, *test):
        if "://" in location or "{output}" in location:
            return sources.UnsupportedSource(f"{location!r} is no local path; download it first.")
    paths = [tuple(_path(location, folder) for location in part) for part in (train, test)]
    if len(files) == 1:
        return sources.FileSource(paths[0][0], target)
    if not train or len(train) != len(test):
        raise ValueError(
            "This task needs `openml_task_id`, or a `dataset` with a `path` "
            "or with equally many `train` and `test` files."
        )
    return sources.SplitFilesSource(paths[0], paths[1], target)


def _path(location: str, folder: Path) -> Path:
    """Resolve a path of the suite in `folder`. AMLB finds suites in `{user}/benchmarks`."""
    if location.startswith(sources.INPUT_FOLDER):
        return Path(location)
    user = folder.parent if folder.name == "benchmarks" else AMLB_USER_FOLDER
    places = {"user": user, "root": folder.parent.parent}
    path = Path(re.sub(r"^\{(user|root)\}", lambda m: str(places[m[1]]), location)).expanduser()
    # AMLB's relative paths start from the working directory.
    return path.absolute() if path.exists() and not (folder / path).exists() else folder / path
