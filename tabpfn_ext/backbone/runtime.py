"""The device, the precision and the engine that a model runs on."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import psutil
import torch
from torch import Tensor

from tabpfn_ext.machine import processor_name

ENGINE_VARIABLE = "TABPFN_EXT_KERNEL"
# For each kind of device, the engines that can be chosen by name. docs/devices.md describes them.
ENGINES = {
    "cpu": ("native", "torch", "compiled"),
    "cuda": ("torch", "compiled", "graphs", "compiled-graphs"),
    "mps": ("torch",),
}


class Memory(NamedTuple):
    free: int  # bytes that this process could allocate now
    total: int


def host_memory() -> Memory:
    memory = psutil.virtual_memory()
    return Memory(memory.available, memory.total)


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    engine: str = "auto"  # as asked for; `Network.layers.name` is the one that runs

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def float64_device(self) -> torch.device:
        """Where to compute in float64, which Apple's GPUs lack."""
        return torch.device("cpu") if self.device.type == "mps" else self.device

    @property
    def device_name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return processor_name() + (" (MPS)" if self.device.type == "mps" else "")

    def memory(self) -> Memory:
        if self.device.type == "cuda":
            free, total = torch.cuda.mem_get_info(self.device)
            held = torch.cuda.memory_reserved(self.device)  # by torch, which reuses what is idle
            return Memory(free + held - torch.cuda.memory_allocated(self.device), total)
        if self.device.type == "mps":
            total = torch.mps.recommended_max_memory()
            return Memory(min(host_memory().free, total), total)
        return host_memory()

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        elif self.device.type == "mps":
            torch.mps.synchronize()


def resolve_runtime(device: str | torch.device = "auto", precision: str = "auto") -> Runtime:
    """Choose a CUDA GPU if there is one, and half precision where the hardware computes in it."""
    if precision not in ("auto", "float32"):
        raise ValueError(f"precision must be 'auto' or 'float32', not {precision!r}.")
    chosen = _resolve_device(str(device))
    engine = checked_engine(os.environ.get(ENGINE_VARIABLE) or "auto", chosen)
    return Runtime(chosen, _fastest_dtype(chosen) if precision == "auto" else torch.float32, engine)


def checked_engine(name: str, device: torch.device) -> str:
    if name not in ("auto", *ENGINES[device.type]):
        raise ValueError(
            f"There is no engine {name!r} on {device.type}. {ENGINE_VARIABLE} and --engine take "
            f"auto, {', '.join(ENGINES[device.type])}."
        )
    return name


@contextmanager
def using_engine(engine: str) -> Iterator[None]:
    """Make the estimators that are fitted inside the block run on this engine."""
    before = os.environ.get(ENGINE_VARIABLE, "")
    os.environ[ENGINE_VARIABLE] = engine
    try:
        yield
    finally:
        os.environ[ENGINE_VARIABLE] = before


def as_float64(tensor: Tensor) -> Tensor:
    """Convert on the tensor's own device, or on the CPU if that device has no float64."""
    return (tensor.cpu() if tensor.device.type == "mps" else tensor).double()


def cpu_has(feature: str) -> bool:
    """Whether the processor has `avx2`, `avx512_bf16` or `amx_tile`; False if torch cannot say."""
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get(feature))
    return getattr(torch.cpu, f"_is_{feature}_supported", lambda: False)()  # older torch


def _resolve_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|mps(:0)?|cuda(:\d+)?", name):
        raise ValueError(f"device must be auto, cpu, mps, cuda or cuda:N, not {name!r}.")
    if name == "auto":
        # It passes over MPS, because nobody has measured that it is faster than the CPU.
        gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
        name = next((f"cuda:{index}" for index in gpus if _has_kernels(index)), "cpu")
    if name == "cpu":
        return torch.device("cpu")
    if name.startswith("mps"):
        if not torch.backends.mps.is_available():
            raise ValueError("Device mps is not available: torch sees no Apple GPU. Use cpu.")
        return torch.device("mps")
    index, count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        raise ValueError(f"Device {name} is not available: torch sees {count} GPUs. Use cpu.")
    if not _has_kernels(index):
        raise ValueError(
            f"Device {name} is not available: torch {torch.__version__} has no kernels for the "
            f"{torch.cuda.get_device_name(index)}. Install a build that has, or use cpu."
        )
    return torch.device("cuda", index)


def _has_kernels(gpu: int) -> bool:
    """Torch also calls a card available that is too old or too new for its build.

    Machine code (`sm_80`) runs on later cards of its own generation, and portable code
    (`compute_80`) on all later cards. Builds for AMD's cards list neither.
    """
    card = torch.cuda.get_device_capability(gpu)
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not builds or any(
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in builds
    )


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        # float16 as in tabpfn: every GPU with tensor cores has it, unlike bfloat16.
        return torch.float16 if torch.cuda.get_device_capability(device) >= (7,) else torch.float32
    return torch.bfloat16 if device.type == "cpu" and cpu_has("avx512_bf16") else torch.float32
