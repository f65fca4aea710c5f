"""The device and the precision that a model runs at."""

import re
from dataclasses import dataclass

import psutil
import torch

from tabpfn_ext.machine import processor_name


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def device_name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return processor_name()

    @property
    def total_memory(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).total_memory
        return psutil.virtual_memory().total

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)


def resolve_runtime(device: str | torch.device = "auto", precision: str = "auto") -> Runtime:
    """Choose a GPU if there is one, and half precision where the hardware computes in it."""
    if precision not in ("auto", "float32"):
        raise ValueError(f"precision must be 'auto' or 'float32', not {precision!r}.")
    chosen = _resolve_device(str(device))
    return Runtime(chosen, _fastest_dtype(chosen) if precision == "auto" else torch.float32)


def _resolve_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index, count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        raise ValueError(f"Device {name} is not available: torch sees {count} GPUs. Use cpu.")
    return torch.device("cuda", index)


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        # float16 as in tabpfn: every GPU with tensor cores has it, unlike bfloat16.
        return torch.float16 if torch.cuda.get_device_capability(device) >= (7,) else torch.float32
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
