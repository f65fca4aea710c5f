"""What identifies a run, and the units of work by which it resumes.

An identity holds every setting that results depend on, under the names of the result columns.
A unit is one piece of work under one identity. Benchmark runs and studies share both ideas.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tabpfn_ext import __version__

Record = dict[str, Any]


def run_identity(**settings: Any) -> Record:
    """Return the settings with our version, so that no release resumes the work of another."""
    return {**settings, "package_version": __version__}


def unit_name(identity: Mapping[str, Any], *key: Any) -> str:
    """Name the piece of work that `key` describes."""
    described = json.dumps([identity, *key], sort_keys=True)
    # The letter keeps CSV readers from taking a digest such as 12e4... for a number.
    return f"u{hashlib.sha256(described.encode()).hexdigest()[:15]}"


def read_record(file: Path) -> Record:
    """Read a JSON object. A missing or damaged one is empty, so that its work is done again."""
    try:
        content = json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
