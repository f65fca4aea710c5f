"""Compiling the C kernels on first use, and calling them."""

import ctypes
import functools
import hashlib
import logging
import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path

import torch
from torch import Tensor

from tabpfn_ext.backbone.locate import cache_folder
from tabpfn_ext.files import replacing

logger = logging.getLogger(__name__)


class EngineUnavailable(ValueError):
    """An engine cannot run on this machine or on this checkpoint. The message says why."""


@functools.cache
def compiled_library(source: Path, dtype: torch.dtype, target: str = "native") -> ctypes.CDLL:
    """Build a kernel once per CPU type, or raise `EngineUnavailable`."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        raise EngineUnavailable(f"the C kernel is for x86-64 CPUs, not for {platform.machine()}")
    compiler = [*shlex.split(os.environ.get("CC", "cc")), f"-march={target}", "-O2", "-fopenmp"]
    compiler += ["-ffp-contract=fast", *(["-DBFLOAT16"] if dtype == torch.bfloat16 else [])]
    try:
        # The compiler's macros name the CPU's features: machines may share a home folder.
        macros = _run([*compiler, "-dM", "-E", "-x", "c", os.devnull])
        files = [source, *sorted(source.parent.glob("*.h"))]
        recipe = b"\n".join([*sorted(macros.splitlines()), *(file.read_bytes() for file in files)])
        name = _digest(recipe)
        return ctypes.CDLL(str(_intact_library(name) or _build(name, compiler, source)))
    except OSError as error:
        raise EngineUnavailable(f"the C kernel could not be built or loaded ({error})") from error
    except subprocess.CalledProcessError as error:
        lines = error.stderr.decode(errors="replace").splitlines()
        cause = next((line for line in lines if "error" in line), error)
        raise EngineUnavailable(f"the C kernel did not compile ({cause})") from error


def call(library: ctypes.CDLL, function: str, *arguments: object) -> int:
    raw = [ctypes.c_void_p(a.data_ptr()) if isinstance(a, Tensor) else a for a in arguments]
    return getattr(library, function)(*raw)


def _intact_library(name: str) -> Path | None:
    """Loading a damaged library can kill the process, so its name carries its checksum."""
    for path in (cache_folder() / "kernels").glob(f"{name}-*.so"):
        if path.stem == f"{name}-{_digest(path.read_bytes())}":
            return path
        logger.warning("The cached kernel %s is damaged, so it is built again.", path)
        path.unlink(missing_ok=True)
    return None


def _build(name: str, compiler: list[str], source: Path) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        _run([*compiler, "-shared", "-fPIC", str(source), "-o", f"{folder}/kernel.so"])
        content = Path(folder, "kernel.so").read_bytes()
    path = cache_folder() / "kernels" / f"{name}-{_digest(content)}.so"
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return path


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _run(command: list[str]) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout
