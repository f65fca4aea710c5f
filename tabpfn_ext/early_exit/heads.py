"""Exit heads: a decoder for each layer but the last, and the file that holds them."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tabpfn_ext.backbone.decoder import Decoder, DecoderWeights
from tabpfn_ext.backbone.locate import BackboneFile
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.files import replacing

FORMAT_VERSION = 1
HEADER_KEY = "tabpfn_ext_heads"
CHECKSUM_KEY = "checksum"  # a tensor, since 0.1.0 skips unknown tensors but not unknown settings


class DamagedHeadsError(ValueError):
    """The file is cut off, altered, or holds something else."""


class DepthProfile(NamedTuple):
    """Each layer's errors on synthetic tasks that the heads did not train on.

    Both fields are (tasks, layers + 1). Column 0 is for answering with the class frequencies.
    """

    auc_error: Tensor  # 1 - AUC
    brier: Tensor


@dataclass(frozen=True)
class Heads:
    stacked: DecoderWeights  # each tensor's first axis is the layer
    profile: DepthProfile
    backbone_sha256: str
    tasks: int
    seed: int
    _decoders: tuple[Decoder, ...] = ()

    def on(self, network: Network) -> "Heads":
        """Make the heads ready to decode on this network. Its own decoder is the last one."""
        stacked = (part.to(network.runtime.device, torch.float32) for part in self.stacked)
        early = (
            Decoder(DecoderWeights(*each), network.layers) for each in zip(*stacked, strict=True)
        )
        return replace(self, _decoders=(*early, network.decoder))

    def decoder(self, layer: int) -> Decoder:
        """The head of `layer`, from 1, once the heads are `on` a network."""
        return self._decoders[layer - 1]

    def decoders(self, layers: Iterable[int]) -> dict[int, Decoder]:
        return {layer: self.decoder(layer) for layer in layers}

    def save(self, path: Path) -> None:
        parts = {**self.stacked._asdict(), **self.profile._asdict()}
        tensors = {key: part.float().cpu().contiguous() for key, part in parts.items()}
        settings = {"backbone_sha256": self.backbone_sha256, "tasks": self.tasks, "seed": self.seed}
        # One key, since safetensors writes several in any order and the digest would vary.
        header = json.dumps({"format_version": FORMAT_VERSION, **settings})
        content = save({**tensors, CHECKSUM_KEY: _checksum(header, tensors)}, {HEADER_KEY: header})
        with replacing(path) as scratch:
            scratch.write_bytes(content)  # save_file would let only the owner read it

    @classmethod
    def load(cls, path: Path, backbone: BackboneFile) -> "Heads":
        damaged = f"{path} is damaged, or is not a file of exit heads."
        try:
            with safe_open(path, "pt") as file:
                header = (file.metadata() or {})[HEADER_KEY]
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
            settings = json.loads(header)
            if settings.pop("format_version") > FORMAT_VERSION:
                raise ValueError(f"{path} comes from a later release; upgrade amlb-tabpfn.")
            stacked = DecoderWeights(*(tensors[key] for key in DecoderWeights._fields))
            profile = DepthProfile(*(tensors[key] for key in DepthProfile._fields))
            heads = cls(stacked, profile, **settings)
        except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise DamagedHeadsError(damaged) from error
        if not _is_intact(header, tensors):
            raise DamagedHeadsError(damaged)
        if heads.backbone_sha256 != backbone.sha256:
            raise ValueError(
                f"The heads in {path} were trained for another backbone (SHA-256 "
                f"{heads.backbone_sha256[:12]}), not for {backbone.name} "
                f"({backbone.sha256[:12]}). Train its own with tabpfn-ext train-heads."
            )
        return heads


def _checksum(header: str, tensors: dict[str, Tensor]) -> Tensor:
    digest = hashlib.sha256(header.encode())
    for key in (*DecoderWeights._fields, *DepthProfile._fields):
        digest.update(tensors[key].numpy().tobytes())
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)


def _is_intact(header: str, tensors: dict[str, Tensor]) -> bool:
    if CHECKSUM_KEY in tensors:
        return torch.equal(tensors[CHECKSUM_KEY], _checksum(header, tensors))
    # Files of 0.1.0 have no checksum, so only values that no training gives can be caught.
    return all(bool((tensor.abs() < 1e4).all()) for tensor in tensors.values())
