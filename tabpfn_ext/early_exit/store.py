"""Where a backbone's heads come from: the wheel, the cache, or training on first use."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from rich.console import Console
from rich.progress import Progress

from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.backbone.locate import (
    WEIGHTS,
    Backbone,
    BackboneFile,
    cache_folder,
    file_sha256,
    resolve_backbone,
)
from tabpfn_ext.backbone.runtime import Runtime, resolve_runtime
from tabpfn_ext.early_exit.heads import Heads
from tabpfn_ext.early_exit.schedule import QUICK, Schedule
from tabpfn_ext.early_exit.training import train_heads

MINI_HEADS = WEIGHTS / "mini-heads.safetensors"


@dataclass(frozen=True)
class HeadsFile:
    path: Path
    sha256: str
    tasks: int


def ensure_heads(backbone: Backbone, device: str = "auto", heads: Any = "auto") -> HeadsFile:
    """Identify the heads that an estimator would use, training them first if need be."""
    file = resolve_backbone(backbone)
    path = _heads_path(heads, file, resolve_runtime(device))
    sha256 = file_sha256(path)
    return HeadsFile(path, sha256, _load(path, sha256, file).tasks)


def find_heads(heads: Any, backbone: BackboneFile, runtime: Runtime) -> Heads:
    """Load the heads at a path or, for `"auto"`, the backbone's own."""
    path = _heads_path(heads, backbone, runtime)
    return _load(path, file_sha256(path), backbone)


def cached_heads_path(backbone: BackboneFile) -> Path:
    return cache_folder() / "heads" / f"{backbone.sha256}.safetensors"


def train_to_file(
    path: Path, backbone: BackboneFile, runtime: Runtime, schedule: Schedule, overwrite: bool
) -> None:
    """Train under a lock, so that of several workers one trains and the others wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    state_file = path.with_name(f"{path.name}.{backbone.sha256[:12]}.state")
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists() and not overwrite:
            return
        network = load_network(backbone, runtime)
        with Progress(console=Console(stderr=True)) as bar:
            bar.console.print(f"Training exit heads for {backbone.name}.", markup=False)
            task = bar.add_task("Synthetic tasks", total=schedule.tasks)
            heads = train_heads(
                network,
                backbone.sha256,
                schedule,
                state_file,
                lambda done: bar.update(task, completed=done),
            )
        heads.save(path)
        state_file.unlink()


def _heads_path(heads: Any, backbone: BackboneFile, runtime: Runtime) -> Path:
    if heads != "auto":
        if not isinstance(heads, str | Path) or not Path(heads).expanduser().is_file():
            raise ValueError(f"heads must be 'auto' or the path of a file, not {heads!r}.")
        return Path(heads).expanduser()
    if backbone.name == "mini":
        return MINI_HEADS
    path = cached_heads_path(backbone)
    if not path.exists():
        train_to_file(path, backbone, runtime, QUICK, overwrite=False)
    return path


@functools.lru_cache(maxsize=4)
def _load(path: Path, _sha256: str, backbone: BackboneFile) -> Heads:
    return Heads.load(path, backbone)
