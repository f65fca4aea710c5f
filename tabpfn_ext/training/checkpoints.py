"""The model that a run starts from, and the checkpoint that it writes."""

import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from tabpfn.architectures import tabpfn_v2
from tabpfn.checkpoint import save_as_safetensors
from tabpfn.constants import ModelVersion
from tabpfn.inference_config import InferenceConfig
from torch import Tensor

from tabpfn_ext.backbone.load import read_checkpoint
from tabpfn_ext.backbone.locate import BackboneFile
from tabpfn_ext.files import replacing
from tabpfn_ext.training.recipe import Recipe
from tabpfn_ext.training.regression import SmoothOutput, new_borders, regressor_weights

HEAD_WIDTH = 32
CONFIG_FIELDS = "emsize", "nhead", "nlayers", "features_per_group", "max_num_classes", "seed"


def build_model(config: dict[str, Any]) -> torch.nn.Module:
    """tabpfn's model, with its own initial weights."""
    return tabpfn_v2.get_architecture(tabpfn_v2.parse_config(config)[0])


def first_model(
    recipe: Recipe, start: BackboneFile | None
) -> tuple[Any, dict[str, Any], Tensor | None]:
    """The model to train, its config, and a regressor's borders."""
    model: Any
    if start is None:
        values = recipe.width, recipe.width // HEAD_WIDTH, 12, 2, 10, 0
        config = dict(zip(CONFIG_FIELDS, values, strict=True))
        model, borders = build_model(config), None
    else:
        shared, full_config, _, borders = read_checkpoint(start.path)
        model = copy.deepcopy(shared).float()
        config = {field: getattr(full_config, field) for field in CONFIG_FIELDS}
    if recipe.task == "classification":
        if borders is not None:
            raise ValueError("A classifier cannot start from a regression checkpoint.")
        return model, config, None
    weights = model.state_dict()
    if borders is None:
        borders = new_borders()
        weights = regressor_weights(weights, borders)
    config |= {"max_num_classes": 0, "num_buckets": len(borders) - 1}
    model = build_model(config)
    model.load_state_dict(weights)
    model.output_projection[2] = SmoothOutput(model.output_projection[2])
    return model, config, borders


def export(path: Path, model: Any, borders: Tensor | None, config: dict, record: dict) -> None:
    """Write a checkpoint that stock tabpfn loads, with `record` in its header."""
    tensors = {key: tensor.half() for key, tensor in model.state_dict().items()}
    header = {"architecture_name": "tabpfn_v2", "config": config, "pretraining": record}
    if borders is not None:
        output: SmoothOutput = model.output_projection[2]
        tensors = {k: v for k, v in tensors.items() if not k.startswith("output_projection.2.")}
        tensors["output_projection.2.weight"] = output.weight.half()
        tensors["output_projection.2.bias"] = output.bias.half()
        tensors["criterion.borders"] = borders
        tensors["criterion.losses_per_bucket"] = torch.zeros_like(borders[1:])
        # tabpfn's default temperature of 0.9 would make the intervals too narrow.
        default = InferenceConfig.get_default("regression", ModelVersion.V2)
        header["inference_config"] = asdict(replace(default, SOFTMAX_TEMPERATURE=1.0))
    with replacing(path) as scratch:
        scratch.touch()
        usual_mode = scratch.stat().st_mode
        save_as_safetensors({**header, "state_dict": tensors}, scratch)
        scratch.chmod(usual_mode)  # safetensors lets only the owner read its files
