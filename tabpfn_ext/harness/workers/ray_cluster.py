"""Joining a Ray cluster, or starting a private one that only this run can reach."""

import os
import re
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PRIVATE = "local"


def private_environment(home: Path) -> dict[str, str]:
    """Return variables under which Ray binds to loopback, needs a token and calls nobody."""
    # Even with usage statistics off, Ray's head asks the clouds' metadata addresses where it
    # runs, unless its home folder holds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # a head may otherwise report that they are off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, 0 means loopback only
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextmanager
def connected(address: str) -> Iterator[dict[str, str]]:
    """Connect, and yield the variables that a worker must have set back."""
    if not find_spec("ray"):
        raise ValueError("--ray needs Ray: pip install 'amlb-tabpfn[ray]'")
    with tempfile.TemporaryDirectory() as home:
        restored: dict[str, str] = {}
        options: dict[str, Any] = {"logging_level": "ERROR"}
        if address == PRIVATE:
            restored = {"HOME": str(Path.home())}
            os.environ.update(private_environment(Path(home)))
            options["include_dashboard"] = False
        elif address != "auto":
            _require_listener(address)
        import ray  # only now, because it reads those variables when imported

        try:
            try:
                ray.init(address, **options)
            finally:
                os.environ.update(restored)
            yield restored
        except ray.exceptions.RayError as error:
            raise ConnectionError(f"The Ray cluster failed: {error}") from error
        finally:
            ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself retries a mistyped address for minutes."""
    parts = re.fullmatch(r"(?:ray://)?\[?(.+?)\]?:(\d{1,5})", address)
    if not parts:
        raise ValueError(f"--ray takes HOST:PORT or auto, not {address!r}.")
    try:
        socket.create_connection((parts[1], int(parts[2])), timeout=5).close()
    except OSError as error:
        raise ConnectionError(f"No Ray cluster answers at {address}: {error}") from error
