"""Finding the folders that ship with the package, and writing files whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def shipped_folder(name: str) -> Path:
    """Return `frameworks` or `benchmarks`: inside the package in a wheel, else beside it."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if replaces := path.is_file():  # a private file stays private, also while it is written
            scratch.touch(0o600)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if replaces:
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(text.encode(errors="replace"))
    except OSError as error:  # such as a full disk; the scratch file's name would not help
        raise OSError(error.errno, error.strerror, str(path)) from error
