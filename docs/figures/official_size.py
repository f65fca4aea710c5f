"""Writes `mini` at the size of the official weights, to time what those would cost.

    python official_size.py FOLDER      writes wide.ckpt and wide-regression.ckpt

Each unit is repeated three times and each weight that reads it is divided by three, which layer
norms and attention heads do not notice. So the answers stay close to `mini`'s, and say nothing
about the official weights' accuracy.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from tabpfn_ext import backbone_path

COPIES = 3
BUCKET_PARTS = 20  # 256 buckets become about as many as the official 5,000


def widened(key: str, tensor: Tensor, parts: int) -> Tensor:
    """`parts` is the number of outputs that each of the decoder's becomes."""
    match key:
        case "criterion.borders":
            inner = tensor[:-1, None] + tensor.diff()[:, None] * torch.arange(parts) / parts
            return torch.cat([inner.flatten(), tensor[-1:]])
        case "criterion.losses_per_bucket" | "output_projection.2.bias":
            return tensor.repeat_interleave(parts)
        case "output_projection.2.weight":
            return tensor.repeat(1, COPIES).repeat_interleave(parts, 0) / COPIES
        case "feature_positional_embedding_embeddings.weight":  # it reads a longer noise vector
            unused = tensor.new_zeros(len(tensor), (COPIES - 1) * tensor.shape[1])
            return torch.cat([tensor, unused], 1).repeat(COPIES, 1)
    if tensor.dim() == 1:
        return tensor.repeat(COPIES)
    return tensor.repeat(COPIES, 1) if "embedder" in key else tensor.repeat(COPIES, COPIES) / COPIES


def write(task: str, path: Path) -> None:
    parts = BUCKET_PARTS if task == "regression" else 1
    with safe_open(backbone_path("mini", task), "pt") as file:
        header = {key: json.loads(text) for key, text in file.metadata().items()}
        weights = {key: widened(key, file.get_tensor(key).float(), parts) for key in file.keys()}  # noqa: SIM118
    del header["pretraining"]
    config = header["config"]
    config.update(emsize=COPIES * config["emsize"], nhead=COPIES * config["nhead"])
    if task == "regression":
        config["num_buckets"] *= parts
    torch.save({**header, "state_dict": weights}, path)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for task, name in ("classification", "wide"), ("regression", "wide-regression"):
        if not (path := folder / f"{name}.ckpt").exists():  # a new file would not resume
            write(task, path)
