"""The interpreter that runs our models for AMLB, whose own cannot."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tabpfn_ext.harness.workers.process import PACKAGE_PARENT

VARIABLE = "TABPFN_EXT_PYTHON"
ENVIRONMENT = PACKAGE_PARENT / ".setup" / "venv"


def worker_python() -> str:
    """Return TABPFN_EXT_PYTHON, or else the interpreter of an environment made on first use."""
    if given := os.environ.get(VARIABLE):
        if not (found := shutil.which(str(Path(given).expanduser()))):
            raise ValueError(f"{VARIABLE} is {given!r}, which is not a program.")
        return found
    python, installed = ENVIRONMENT / "bin" / "python", ENVIRONMENT / "installed.toml"
    project = (PACKAGE_PARENT / "pyproject.toml").read_bytes()
    ENVIRONMENT.parent.mkdir(exist_ok=True)
    with FileLock(f"{ENVIRONMENT}.lock"):
        if not installed.exists() or installed.read_bytes() != project:
            subprocess.run([_base_python(), "-m", "venv", ENVIRONMENT], check=True)
            package = f"{PACKAGE_PARENT}[catboost]"
            subprocess.run([python, "-m", "pip", "install", "-e", package], check=True)
            installed.write_bytes(project)
    return str(python)


def _base_python() -> str:
    """Any 3.11 will do, such as Debian 12's 3.11.2: pyproject.toml asks for no more."""
    if sys.version_info >= (3, 11):  # noqa: UP036 (AMLB runs on 3.9)
        return sys.executable
    for minor in range(11, 15):
        if found := shutil.which(f"python3.{minor}"):
            return found
    raise ValueError(f"amlb-tabpfn needs Python 3.11 or later: install one, or set {VARIABLE}.")
