"""A checkpoint of any size with random weights, for speed and parity where no others exist."""

from pathlib import Path
from typing import Any

import torch

from tabpfn_ext.files import replacing
from tabpfn_ext.training.checkpoints import build_model

OFFICIAL_SIZE = {"emsize": 192, "nhead": 6, "nlayers": 12, "features_per_group": 2}


def random_checkpoint(**changes: Any) -> dict[str, Any]:
    """Every matrix is random, also those that start at zero in training.

    For a regressor, pass `max_num_classes=0` and `num_buckets`.
    """
    config = {**OFFICIAL_SIZE, "max_num_classes": 10, **changes}
    with torch.device("meta"):
        shapes = build_model(config).state_dict()
    generator = torch.Generator().manual_seed(0)
    tensors = {
        key: torch.randn(like.shape, generator=generator) * 0.7 * like.shape[-1] ** -0.5
        for key, like in shapes.items()
    }
    if config["max_num_classes"] == 0:
        tensors["criterion.borders"] = torch.linspace(-9, 9, config["num_buckets"] + 1)
        tensors["criterion.losses_per_bucket"] = torch.zeros(config["num_buckets"])
    return {"config": config, "state_dict": tensors}


def write_random_checkpoint(path: Path, **changes: Any) -> Path:
    with replacing(path) as scratch, scratch.open("wb") as file:
        torch.save(random_checkpoint(**changes), file)
    return path
