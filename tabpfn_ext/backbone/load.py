"""Reading a checkpoint through tabpfn, and refusing other architectures and the wrong task."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tabpfn.checkpoint import Checkpoint
from tabpfn.model_loading import load_model
from torch import Tensor

from tabpfn_ext.backbone.locate import Backbone, BackboneFile, Task, resolve_backbone
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.backbone.runtime import Runtime


class StockCheckpoint(NamedTuple):
    """tabpfn's own objects. tabpfn may share the model with other callers: copy it to train it."""

    model: torch.nn.Module
    config: Any
    inference_config: Any
    borders: Tensor | None  # of a regressor's buckets

    @property
    def task(self) -> Task:
        return "classification" if self.borders is None else "regression"


def load_network(backbone: Backbone | BackboneFile, runtime: Runtime) -> Network:
    """Return the backbone's network; a process loads it once. A name means its classifier."""
    file = backbone if isinstance(backbone, BackboneFile) else resolve_backbone(backbone)
    return _load(file, runtime)


@functools.lru_cache(maxsize=4)
def _load(file: BackboneFile, runtime: Runtime) -> Network:
    model, config, inference_config, borders = checkpoint = read_checkpoint(file.path)
    if checkpoint.task != file.task:
        raise ValueError(
            f"{file.path} is a {checkpoint.task} checkpoint, and the task is {file.task}. "
            f"Choose a {file.task} checkpoint, or one of the backbones auto, v2 and mini."
        )
    tensors = {key: tensor.float() for key, tensor in model.state_dict().items()}
    if borders is not None:
        tensors["criterion.borders"] = borders.float()
    return Network(tensors, config, inference_config, runtime)


def read_checkpoint(path: Path) -> StockCheckpoint:
    """Read a v2 checkpoint of either task."""
    try:
        checkpoint = Checkpoint(path).load()
        architecture = checkpoint.get("architecture_name", "tabpfn_v2")
        regression = checkpoint["config"]["max_num_classes"] < 2
    except Exception as error:  # pickle, zip and safetensors each raise their own kinds
        raise ValueError(
            f"{path} is not a TabPFN checkpoint, or holds more than weights and settings "
            f"({type(error).__name__})."
        ) from error
    if architecture != "tabpfn_v2":
        raise ValueError(f"{path} has the architecture {architecture}; only tabpfn_v2 runs.")
    try:
        with torch.random.fork_rng(devices=[]):  # building a module draws from the global generator
            model, criterion, config, inference_config = load_model(
                path=path, estimator_type="regressor" if regression else "classifier"
            )
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        kind = "regression" if regression else "classification"
        raise ValueError(f"The weights in {path} do not fit its {kind} config.") from error
    borders = criterion.get_buffer("borders") if regression else None
    return StockCheckpoint(model, config, inference_config, borders)
