"""Where a backbone's heads come from: the wheel, the cache, or training on first use."""

import functools
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.backbone.locate import (
    WEIGHTS,
    Backbone,
    BackboneFile,
    cache_folder,
    file_sha256,
    resolve_backbone,
)
from tabpfn_ext.backbone.progress import progress_bar
from tabpfn_ext.backbone.runtime import Runtime, resolve_runtime
from tabpfn_ext.early_exit.heads import DamagedHeadsError, Heads
from tabpfn_ext.early_exit.schedule import QUICK, Schedule
from tabpfn_ext.early_exit.training import train_heads

MINI_HEADS = WEIGHTS / "mini-heads.safetensors"
MINI_HEADS_SHA256 = "f551c9cfb33d198b266d6fa128a6b0c0fe327c0cff02429fdf951c02e6907621"


@dataclass(frozen=True)
class HeadsFile:
    path: Path
    sha256: str
    tasks: int


def ensure_heads(backbone: Backbone, device: str = "auto", heads: Any = "auto") -> HeadsFile:
    """Identify the heads that an estimator would use, training them first if need be."""
    file = resolve_backbone(backbone)
    path = _heads_path(heads, file, resolve_runtime(device))
    return HeadsFile(path, file_sha256(path), _load(path, file).tasks)


def find_heads(heads: Any, backbone: BackboneFile, runtime: Runtime) -> Heads:
    """Load the heads at a path or, for `"auto"`, the backbone's own."""
    return _load(_heads_path(heads, backbone, runtime), backbone)


def heads_at_hand(heads: Any, backbone: BackboneFile) -> Heads | None:
    """Like `find_heads`, but with None for heads that would have to be trained first."""
    path = heads and _existing_path(heads, backbone)
    return _load(path, backbone) if path else None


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
            if _is_usable(path, backbone):
                return
            warnings.warn(
                f"The exit heads in {path} are damaged, so new ones are trained in their place, "
                f"on {schedule.tasks:,} tasks.",
                stacklevel=2,
            )
        network = load_network(backbone, runtime)
        with progress_bar(True, "Training exit heads", schedule.tasks) as advance:
            heads = train_heads(network, backbone.sha256, schedule, state_file, advance)
        heads.save(path)
        state_file.unlink()


def _heads_path(heads: Any, backbone: BackboneFile, runtime: Runtime) -> Path:
    if path := _existing_path(heads, backbone):
        return path
    train_to_file(cached_heads_path(backbone), backbone, runtime, QUICK, overwrite=False)
    return cached_heads_path(backbone)


def _existing_path(heads: Any, backbone: BackboneFile) -> Path | None:
    if heads != "auto":
        if not isinstance(heads, str | Path) or not Path(heads).expanduser().is_file():
            raise ValueError(f"heads must be 'auto' or the path of a file, not {heads!r}.")
        return Path(heads).expanduser()
    if backbone.name == "mini":
        if file_sha256(MINI_HEADS) != MINI_HEADS_SHA256:
            raise DamagedHeadsError(f"{MINI_HEADS} is damaged. Install amlb-tabpfn again.")
        return MINI_HEADS
    path = cached_heads_path(backbone)
    return path if _is_usable(path, backbone) else None


def _is_usable(path: Path, backbone: BackboneFile) -> bool:
    try:
        _load(path, backbone)
    except (FileNotFoundError, DamagedHeadsError):
        return False
    return True


def _load(path: Path, backbone: BackboneFile) -> Heads:
    return _load_version(path, file_sha256(path), backbone)


@functools.lru_cache(maxsize=4)
def _load_version(path: Path, _sha256: str, backbone: BackboneFile) -> Heads:
    return Heads.load(path, backbone)
