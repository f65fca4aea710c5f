"""From a backbone's name to a checkpoint on disk. Imports no torch."""

import functools
import hashlib
import os
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tabpfn_ext.backbone.hub import HubFile, HubUnavailableError

Task = Literal["classification", "regression"]
Backbone = str | os.PathLike[str]

NAMES = "auto", "v2", "mini"
WEIGHTS = Path(__file__).with_name("weights")
MINI: dict[Task, Path] = {
    "classification": WEIGHTS / "mini.safetensors",
    "regression": WEIGHTS / "mini-regression.safetensors",
}
V2: dict[Task, HubFile] = {
    "classification": HubFile("Prior-Labs/TabPFN-v2-clf", "tabpfn-v2-classifier.ckpt"),
    "regression": HubFile("Prior-Labs/TabPFN-v2-reg", "tabpfn-v2-regressor.ckpt"),
}


class BackboneFallbackWarning(UserWarning):
    """`backbone="auto"` could not get the official weights, and chose `mini`."""


@dataclass(frozen=True)
class BackboneFile:
    """A checkpoint, with the name and digest that identify its results."""

    name: str
    path: Path
    sha256: str
    task: Task = "classification"


def backbone_path(backbone: Backbone = "auto", task: Task = "classification") -> Path:
    """Return a backbone's checkpoint file, downloading `v2` if need be.

    Parameters
    ----------
    backbone : {"auto", "v2", "mini"} or path, default="auto"
        `"auto"` is `"v2"`, or `"mini"` with a warning if the hub is unavailable.
    task : {"classification", "regression"}, default="classification"
        Which of a named backbone's two checkpoints to return.

    Returns
    -------
    path : Path
        A file for the `model_path` of `tabpfn.TabPFNClassifier` or `tabpfn.TabPFNRegressor`.
    """
    if not isinstance(backbone, str | os.PathLike):
        raise ValueError(f"backbone must be auto, v2, mini or a path, not {backbone!r}.")
    if task not in MINI:
        raise ValueError(f"task must be classification or regression, not {task!r}.")
    if backbone == "auto":
        backbone = _automatic_choice(task)
    if backbone == "mini":
        return MINI[task]
    if backbone == "v2":
        return _cached_v2(task) or _download_v2(task)
    path = Path(backbone).expanduser().absolute()
    if not path.is_file():
        raise ValueError(
            f"Unknown backbone {os.fspath(backbone)!r}: use auto, v2, mini or a checkpoint's path."
        )
    return path


def resolve_backbone(backbone: Backbone, task: Task = "classification") -> BackboneFile:
    """Find a backbone and identify it. The path of `mini` or `v2` gets that name back."""
    path = backbone_path(backbone, task)
    sha256 = file_sha256(path)
    if sha256 == file_sha256(MINI[task]):
        name = "mini"
    elif path.name == V2[task].name and path == _cached_v2(task):
        name = "v2"
    else:
        name = f"./{path.name}" if path.name in ("mini", "v2") else path.name
    return BackboneFile(name, path, sha256, task)


def find_again(recorded: BackboneFile) -> BackboneFile:
    """Find the very weights of an earlier fit, which may have been on another machine."""
    backbone = recorded.name if recorded.name in ("mini", "v2") else recorded.path
    found = resolve_backbone(backbone, recorded.task)
    if found.sha256 != recorded.sha256:
        raise ValueError(
            f"This model was fitted with backbone {recorded.name} (SHA-256 {recorded.sha256[:12]}),"
            f" but {found.path} holds other weights. Restore that file, or fit again."
        )
    return found


def file_sha256(path: Path) -> str:
    status = path.stat()
    return _digest(path, status.st_mtime_ns, status.st_size)


def cache_folder() -> Path:
    """Where trained heads and the compiled kernel are kept."""
    return Path(os.environ.get("TABPFN_EXT_CACHE") or _user_cache() / "tabpfn-ext")


@functools.lru_cache(maxsize=64)
def _digest(path: Path, _modified: int, _size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _user_cache() -> Path:
    # tabpfn's own convention; asking tabpfn would import torch.
    if sys.platform == "win32":
        return Path(os.environ["APPDATA"])
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def _v2_in_tabpfn_cache(task: Task) -> Path:
    folder = os.environ.get("TABPFN_MODEL_CACHE_DIR") or _user_cache() / "tabpfn"
    return Path(folder).absolute() / V2[task].name


def _cached_v2(task: Task) -> Path | None:
    path = _v2_in_tabpfn_cache(task)
    return path if path.is_file() else V2[task].cached()


def _download_v2(task: Task) -> Path:
    try:
        return V2[task].download()
    except OSError as error:
        raise OSError(
            f"Could not download backbone v2 ({V2[task].name} in {V2[task].repository}): {error}. "
            f"Put the file at {_v2_in_tabpfn_cache(task)}, or choose the backbone mini."
        ) from error


@functools.cache
def _automatic_choice(task: Task) -> str:
    """Decided once in a process, so that all of its models have the same weights."""
    try:
        backbone_path("v2", task)
    except OSError as error:
        if not isinstance(error.__cause__, HubUnavailableError):
            raise
        _announce_mini(str(error.__cause__))
        return "mini"
    return "v2"


@functools.cache  # once for both tasks, whatever the warning filters
def _announce_mini(cause: str) -> None:
    warnings.warn(
        f"Using the bundled backbone mini, which is far weaker than the official v2, because "
        f"{cause}. Name the backbone mini to silence this, or v2 to make it an error.",
        BackboneFallbackWarning,
        stacklevel=1,
    )
