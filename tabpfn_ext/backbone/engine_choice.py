"""Which engine runs the layers: the one asked for, or else the fastest that is known to work."""

import hashlib
import time

import torch

from tabpfn_ext import __version__
from tabpfn_ext.backbone.compiled import CompiledLayers
from tabpfn_ext.backbone.graphs import CompiledGraphLayers, GraphLayers
from tabpfn_ext.backbone.layers import BatchShape, Group, Layers, LayerWeights
from tabpfn_ext.backbone.locate import cache_folder
from tabpfn_ext.backbone.native.build import EngineUnavailable
from tabpfn_ext.backbone.native.layers import NativeLayers
from tabpfn_ext.backbone.runtime import Runtime, cpu_has
from tabpfn_ext.backbone.torch_engine import TorchLayers
from tabpfn_ext.files import write_text

BY_NAME = {
    engine.name: engine
    for engine in (NativeLayers, TorchLayers, CompiledLayers, GraphLayers, CompiledGraphLayers)
}
# Only the C kernel gives a row the same bits in any batch, so PyTorch must win clearly.
CLEAR_WIN = 1.2


def choose_engine(weights: list[LayerWeights], heads: int, runtime: Runtime) -> tuple[Layers, str]:
    """Return the engine and, if a CPU does not get the C kernel by default, the reason."""
    if runtime.engine != "auto":
        try:
            return BY_NAME[runtime.engine](weights, heads, runtime), ""
        except (EngineUnavailable, RuntimeError) as error:  # the second is torch.compile's kind
            cause = str(error).strip().partition("\n")[0]
            raise EngineUnavailable(f"The {runtime.engine} engine cannot run: {cause}") from error
    if runtime.device.type != "cpu":
        return TorchLayers(weights, heads, runtime), ""
    try:
        native = NativeLayers(weights, heads, runtime)
    except EngineUnavailable as reason:
        return TorchLayers(weights, heads, runtime), f"PyTorch runs the layers, because {reason}."
    # PyTorch's bfloat16 products use Intel's matrix units (AMX), and the C kernel does not.
    if runtime.dtype == torch.bfloat16 and cpu_has("amx_tile"):
        pytorch = TorchLayers(weights, heads, runtime)
        if _pytorch_wins(native, pytorch, len(weights[0].row_out), runtime):
            return pytorch, "PyTorch was timed as faster than the C kernel on this CPU, with AMX."
    return native, ""


def _pytorch_wins(native: Layers, pytorch: Layers, width: int, runtime: Runtime) -> bool:
    """Time both once per machine, and keep the verdict so that later runs round alike."""
    setting = runtime.device_name, torch.__version__, __version__, width, torch.get_num_threads()
    verdict = cache_folder() / "engines" / hashlib.sha256(repr(setting).encode()).hexdigest()[:24]
    if not verdict.exists():
        turns = [[_seconds(each, width) for each in (native, pytorch)] for _ in range(5)]
        native_seconds, pytorch_seconds = map(min, zip(*turns, strict=True))
        winner = pytorch if native_seconds > CLEAR_WIN * pytorch_seconds else native
        write_text(verdict, winner.name)
    return verdict.read_bytes() == pytorch.name.encode()


@torch.no_grad()
def _seconds(layers: Layers, width: int) -> float:
    """The time for one layer on a context of 1,024 rows of 8 cells, as both kinds of row."""
    shape = BatchShape((Group(contexts=1, cells=8),), rows=1_024, lengths=None)
    generator = torch.Generator().manual_seed(0)
    sizes = (1, 1_024, 8, 6), (width, 6), (8, width)
    cells, matrix, offsets = (torch.randn(size, generator=generator) for size in sizes)
    context = layers.embed([cells], matrix, [offsets], shape, None)
    queries = layers.embed([cells], matrix, [offsets], shape, shape)
    started = time.perf_counter()
    layers.advance_queries(
        queries, range(1), [[layers.advance_context(context, 0)]], label_only=False
    )
    return time.perf_counter() - started
