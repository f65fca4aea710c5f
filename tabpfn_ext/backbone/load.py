"""Reading a checkpoint through tabpfn, and refusing what is no v2 classifier."""

import functools
from typing import Any

import torch
from tabpfn.checkpoint import Checkpoint
from tabpfn.model_loading import load_model

from tabpfn_ext.backbone.locate import Backbone, BackboneFile, resolve_backbone
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.backbone.runtime import Runtime


def load_network(backbone: Backbone | BackboneFile, runtime: Runtime) -> Network:
    """Return the backbone's network; a process loads it once."""
    file = backbone if isinstance(backbone, BackboneFile) else resolve_backbone(backbone)
    return _load(file, runtime)


@functools.lru_cache(maxsize=4)
def _load(file: BackboneFile, runtime: Runtime) -> Network:
    model, config, inference_config = load_stock_model(file)
    tensors = {key: tensor.float() for key, tensor in model.state_dict().items()}
    return Network(tensors, config, inference_config, runtime)


def load_stock_model(file: BackboneFile) -> tuple[torch.nn.Module, Any, Any]:
    """Return tabpfn's own model, with its config and its inference config."""
    try:
        checkpoint = Checkpoint(file.path).load()
        architecture = checkpoint.get("architecture_name", "tabpfn_v2")
        classes = checkpoint["config"]["max_num_classes"]
    except Exception as error:  # pickle, zip and safetensors each raise their own kinds
        raise ValueError(
            f"{file.path} is not a TabPFN checkpoint, or holds more than weights and settings "
            f"({type(error).__name__})."
        ) from error
    if architecture != "tabpfn_v2":
        raise ValueError(f"{file.path} has the architecture {architecture}; only tabpfn_v2 runs.")
    if classes < 2:
        raise ValueError(f"{file.path} is a regression checkpoint; only classifiers run.")
    try:
        with torch.random.fork_rng(devices=[]):  # building a module draws from the global generator
            model, _, config, inference = load_model(path=file.path, estimator_type="classifier")
    except (KeyError, RuntimeError) as error:
        raise ValueError(f"The weights in {file.path} do not fit its config.") from error
    return model, config, inference
