"""Exit heads: a decoder for each layer but the last, and the file that holds them."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tabpfn_ext.backbone.locate import BackboneFile
from tabpfn_ext.backbone.network import Decoder, Network
from tabpfn_ext.files import replacing

FORMAT_VERSION = 1


class DepthProfile(NamedTuple):
    """Errors on held-out synthetic tasks, (tasks, layers + 1). Layer 0 is the class frequencies."""

    auc_error: Tensor
    brier: Tensor


@dataclass(frozen=True)
class Heads:
    stacked: Decoder  # each tensor's first axis is the layer
    profile: DepthProfile
    backbone_sha256: str
    tasks: int
    seed: int

    def decoder(self, layer: int) -> Decoder:
        """The head of `layer`, from 1. Once `on` a network, its last layer has one too."""
        return Decoder(*(part[layer - 1] for part in self.stacked))

    def on(self, network: Network) -> "Heads":
        """Move to the network's device, and add its own decoder as the last head."""
        pairs = zip(self.stacked, network.decoder, strict=True)
        stacks = (torch.cat([early.to(final), final[None]]) for early, final in pairs)
        return replace(self, stacked=Decoder(*stacks))

    def save(self, path: Path) -> None:
        tensors = {**self.stacked._asdict(), **self.profile._asdict()}
        header = {
            "format_version": FORMAT_VERSION,
            "backbone_sha256": self.backbone_sha256,
            "tasks": self.tasks,
            "seed": self.seed,
        }
        # One key, since safetensors writes several in any order and the digest would vary.
        metadata = {"tabpfn_ext_heads": json.dumps(header)}
        content = save({k: v.float().cpu().contiguous() for k, v in tensors.items()}, metadata)
        with replacing(path) as scratch:
            scratch.write_bytes(content)  # save_file would let only the owner read it

    @classmethod
    def load(cls, path: Path, backbone: BackboneFile) -> "Heads":
        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {})["tabpfn_ext_heads"])
                if header.pop("format_version") > FORMAT_VERSION:
                    raise ValueError(f"{path} comes from a later release; upgrade amlb-tabpfn.")
                stacked = Decoder(*(file.get_tensor(key).clone() for key in Decoder._fields))
                profile = DepthProfile(*(file.get_tensor(k).clone() for k in DepthProfile._fields))
        except (SafetensorError, KeyError) as error:
            raise ValueError(f"{path} is not a file of exit heads.") from error
        if header["backbone_sha256"] != backbone.sha256:
            raise ValueError(
                f"The heads in {path} were trained for another backbone (SHA-256 "
                f"{header['backbone_sha256'][:12]}), not for {backbone.name} "
                f"({backbone.sha256[:12]}). Train its own with tabpfn-ext train-heads."
            )
        return cls(stacked, profile, **header)
