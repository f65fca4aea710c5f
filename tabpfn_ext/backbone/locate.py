"""From a backbone's name to a checkpoint on disk. Imports no torch."""

import contextlib
import functools
import hashlib
import os
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

WEIGHTS = Path(__file__).with_name("weights")
MINI = WEIGHTS / "mini.safetensors"
V2_REPOSITORY = "Prior-Labs/TabPFN-v2-clf"
V2_FILE = "tabpfn-v2-classifier.ckpt"
HUB_PATIENCE_SECONDS = 4.0

Backbone = str | os.PathLike[str]


@dataclass(frozen=True)
class BackboneFile:
    """A checkpoint, with the name and digest that identify its results."""

    name: str
    path: Path
    sha256: str


def backbone_path(backbone: Backbone = "auto") -> Path:
    """Return the checkpoint of `"auto"`, `"v2"`, `"mini"` or a path, downloading `v2` if need be.

    `tabpfn.TabPFNClassifier(model_path=...)` loads the file.
    """
    if not isinstance(backbone, str | os.PathLike):
        raise ValueError(f"backbone must be auto, v2, mini or a path, not {backbone!r}.")
    if backbone == "auto":
        backbone = _automatic_choice()
    if backbone == "mini":
        return MINI
    if backbone == "v2":
        return _cached_v2() or _download_v2()
    path = Path(backbone).expanduser().absolute()
    if not path.is_file():
        raise ValueError(
            f"Unknown backbone {os.fspath(backbone)!r}: use auto, v2, mini or a checkpoint's path."
        )
    return path


def resolve_backbone(backbone: Backbone) -> BackboneFile:
    """Find a backbone and identify it. The path of `mini` or `v2` gets that name back."""
    path = backbone_path(backbone)
    sha256 = file_sha256(path)
    if sha256 == file_sha256(MINI):
        return BackboneFile("mini", path, sha256)
    if path.name == V2_FILE and path == _cached_v2():
        return BackboneFile("v2", path, sha256)
    return BackboneFile(
        f"./{path.name}" if path.name in ("mini", "v2") else path.name, path, sha256
    )


def find_again(recorded: BackboneFile) -> BackboneFile:
    """Find the very weights of an earlier fit, which may have been on another machine."""
    found = resolve_backbone(recorded.name if recorded.name in ("mini", "v2") else recorded.path)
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


def _v2_in_tabpfn_cache() -> Path:
    folder = os.environ.get("TABPFN_MODEL_CACHE_DIR") or _user_cache() / "tabpfn"
    return Path(folder).absolute() / V2_FILE


def _cached_v2() -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    if _v2_in_tabpfn_cache().is_file():
        return _v2_in_tabpfn_cache()
    found = try_to_load_from_cache(V2_REPOSITORY, V2_FILE)
    return Path(found).absolute() if isinstance(found, str) else None


def _download_v2() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        with _without_telemetry():
            return Path(hf_hub_download(V2_REPOSITORY, V2_FILE, token=False)).absolute()
    except Exception as error:  # the hub's errors share no base class with its HTTP client's
        raise OSError(
            f"Could not download backbone v2 ({V2_FILE} in {V2_REPOSITORY}): {error} "
            f"Put the file at {_v2_in_tabpfn_cache()}, or choose the backbone mini."
        ) from error


@functools.cache
def _automatic_choice() -> str:
    return "v2" if _cached_v2() or _hub_serves_v2() else "mini"


def _hub_serves_v2() -> bool:
    """Ask for the file's metadata alone, so that a slow download has no say in the choice."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    served = threading.Event()

    def ask() -> None:
        with contextlib.suppress(Exception):
            url = hf_hub_url(V2_REPOSITORY, V2_FILE)
            get_hf_file_metadata(url, token=False, timeout=HUB_PATIENCE_SECONDS)
            served.set()

    # In a thread, because no HTTP timeout covers a name lookup that hangs.
    asking = threading.Thread(target=ask, daemon=True)
    with _without_telemetry():
        asking.start()
        asking.join(HUB_PATIENCE_SECONDS)
    return served.is_set()


@contextlib.contextmanager
def _without_telemetry() -> Iterator[None]:
    """Otherwise the hub's client reports which libraries and tools it runs under."""
    from huggingface_hub import constants

    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before
