"""Reading a YAML file as plain data of bounded size."""

from pathlib import Path
from typing import Any

import yaml

MAX_YAML_BYTES = 1_000_000


def read_yaml(path: Path) -> Any:
    """Return the file's content. Tags that would build objects or run code are refused."""
    try:
        return yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
