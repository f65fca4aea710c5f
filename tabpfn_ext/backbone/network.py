"""A checkpoint's weights, arranged for the engine."""

import functools
from typing import Any

import torch
from torch import Tensor

from tabpfn_ext.backbone.decoder import Decoder, DecoderWeights
from tabpfn_ext.backbone.engine_choice import choose_engine
from tabpfn_ext.backbone.layers import LayerWeights
from tabpfn_ext.backbone.products import affine
from tabpfn_ext.backbone.runtime import Runtime, host_memory

ROW_ATTENTION = "per_sample_attention_between_features"
COLUMN_ATTENTION = "per_column_attention_between_cells"
# For each field of LayerWeights, the checkpoint's matrices that are stacked in it.
LAYER_KEYS = (
    [f"{ROW_ATTENTION}.{part}_projection" for part in "qkv"],
    [f"{ROW_ATTENTION}.out_projection"],
    [f"{COLUMN_ATTENTION}.{part}_projection" for part in "kv"],
    [f"{COLUMN_ATTENTION}.q_projection"],
    [f"{COLUMN_ATTENTION}.out_projection"],
    ["mlp.0"],
    ["mlp.2"],
)


def layer_weights(tensors: dict[str, Tensor], layer: int) -> LayerWeights:
    stacks = ([tensors[f"blocks.{layer}.{key}.weight"] for key in keys] for keys in LAYER_KEYS)
    return LayerWeights(*map(torch.cat, stacks))


def final_decoder(tensors: dict[str, Tensor]) -> DecoderWeights:
    parts = "0.weight", "0.bias", "2.weight", "2.bias"
    return DecoderWeights(*(tensors[f"output_projection.{part}"] for part in parts))


def input_matrix(tensors: dict[str, Tensor]) -> Tensor:
    """The projection of all of a cell's channels, features' and label's alike."""
    return torch.cat(
        [tensors["feature_group_embedder.weight"], tensors["target_embedder.weight"]], 1
    )


def cell_offsets(tensors: dict[str, Tensor], noise: Tensor) -> Tensor:
    """What tells the columns apart: (cells, width), from noise (groups, width / 4)."""
    name = "feature_positional_embedding_embeddings"
    columns = affine(noise, tensors[f"{name}.weight"], tensors[f"{name}.bias"])
    return torch.cat([columns, tensors["target_embedder.bias"][None]])


class Network:
    """A TabPFN v2 classifier or regressor on one device, at one precision.

    `config` and `inference_config` are tabpfn's, and `tensors` has its current key names.
    """

    def __init__(
        self, tensors: dict[str, Tensor], config: Any, inference_config: Any, runtime: Runtime
    ) -> None:
        self.runtime = runtime
        self.config = config
        self.inference_config = inference_config
        self.depth: int = config.nlayers
        self.width: int = config.emsize
        self.group_size: int = config.features_per_group
        self.max_classes: int = config.max_num_classes
        self.temperature: float = inference_config.SOFTMAX_TEMPERATURE
        # The note says why a CPU does not get the C kernel, or is empty.
        self.layers, self.engine_note = choose_engine(
            [layer_weights(tensors, layer) for layer in range(self.depth)], config.nhead, runtime
        )
        self._tensors = {
            key: tensor.to(runtime.device)
            for key, tensor in tensors.items()
            if not key.startswith("blocks.")
        }
        self.decoder = Decoder(final_decoder(self._tensors), self.layers)
        self.input_matrix = input_matrix(self._tensors)
        # A regressor's outputs are the buckets between these borders, on the standardised target.
        self.borders: Tensor | None = tensors.get("criterion.borders")
        self.offsets = functools.lru_cache(maxsize=64)(self._draw_offsets)
        # Read once, so that batch sizes, and with them PyTorch's rounding, do not drift.
        self.device_memory, self.host_memory = runtime.memory(), host_memory()

    def cell_count(self, columns: int) -> int:
        return -(-columns // self.group_size) + 1

    def row_bytes(self, columns: int, context: bool = False) -> int:
        """Memory that one query, or one row of a context with all its KV caches, takes."""
        return self.cell_count(columns) * self.layers.bytes_per_cell(context)

    def _draw_offsets(self, columns: int, like_stock: bool) -> Tensor:
        """Column embeddings: the same everywhere, or drawn per device and dtype as tabpfn does."""
        drawn = self.runtime if like_stock else Runtime(torch.device("cpu"), torch.float32)
        generator = torch.Generator(drawn.device).manual_seed(self.config.seed)
        shape = self.cell_count(columns) - 1, self.width // 4
        noise = torch.randn(shape, generator=generator, device=drawn.device, dtype=drawn.dtype)
        return cell_offsets(self._tensors, noise.to(self.runtime.device, torch.float32))
