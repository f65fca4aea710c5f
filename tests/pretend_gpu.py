"""A pretend GPU, so that the device path is tested on machines that have none.

Tensors stay CPU tensors, and their storage carries a mark. One torch mode makes `.device`,
`.to`, `.cpu` and `device=` behave as on a GPU. A second, below it, sees every operation: it passes
the mark on, refuses what the device would refuse, and counts. Real time and rounding are not shown.

    with pretend_gpu("cuda") as gpu:
        model.fit(X, y)
    gpu.operations.total(), gpu.syncs.total(), gpu.traffic, gpu.peak
"""

import contextlib
import inspect
import weakref
from collections import Counter
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tabpfn_ext.backbone import load

REAL_GENERATOR, REAL_AUTOCAST, REAL_LOAD = torch.Generator, torch.autocast, torch.load
# Operations whose result, or its size, the host must wait for.
WAITING = {
    "_local_scalar_dense",
    "nonzero",
    "_unique2",
    "unique_dim",
    "masked_select",
    "equal",
    "allclose",
    "bincount",
}
LAUNCHING_NOTHING = {
    "empty",
    "empty_like",
    "empty_strided",
    "new_empty",
    "_unsafe_view",
    "scalar_tensor",
    "lift_fresh",
    "_local_scalar_dense",
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def storage_of(tensor):
    with torch._C.DisableTorchFunction():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # inside vmap
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return tensor.untyped_storage()


def on_gpu(value):
    return isinstance(value, torch.Tensor) and getattr(storage_of(value), "on_gpu", False)


def calling_line():
    """The innermost line of ours or of tabpfn's: counts are kept by line, to find their cause."""
    frame = inspect.currentframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("tabpfn"):
        frame = frame.f_back
    return f"{frame.f_globals['__name__']}:{frame.f_lineno}" if frame else "elsewhere"


class Gpu:
    """The device's memory, and what has been counted since the last `reset`."""

    def __init__(self, kind, memory):
        self.device = torch.device(kind, 0)
        self.memory = memory
        self.taken_by_others = 0  # bytes; a test may raise it at any time
        self.allocated = 0
        self.copying = False  # inside a transfer, which is no operation
        self.creating = False  # inside a call whose new tensors belong on the GPU
        self.capture = None  # the operations of the CUDA graph that is being captured
        self.reset()

    def reset(self):
        self.operations, self.syncs, self.uploads = Counter(), Counter(), Counter()
        self.traffic = 0  # bytes that operations read and wrote
        self.out_of_memory = 0
        self.peak = self.allocated

    @property
    def free(self):
        return self.memory - self.taken_by_others - self.allocated

    def is_named_by(self, device):
        return device is not None and torch.device(device).type == self.device.type

    def adopt(self, tensor):
        if self.device.type == "mps" and tensor.dtype == torch.float64:
            raise TypeError(f"MPS does not support float64, at {calling_line()}")
        storage = storage_of(tensor)
        if not getattr(storage, "on_gpu", False):
            if storage.nbytes() > self.free:
                self.out_of_memory += 1
                raise torch.OutOfMemoryError("The pretend GPU is out of memory.")
            storage.on_gpu = True
            self.allocated += storage.nbytes()
            self.peak = max(self.peak, self.allocated)
            weakref.finalize(storage, self._release, storage.nbytes())
        return tensor

    def transfer(self, tensor, to_gpu, dtype=None):
        with self.flag("copying"):
            moved = tensor.to(dtype or tensor.dtype, copy=True)
        self.count_transfer(to_gpu)
        return self.adopt(moved) if to_gpu else moved

    def count_transfer(self, to_gpu=False):
        if self.capture is not None:
            raise RuntimeError(f"The host took part in a CUDA graph, at {calling_line()}")
        (self.uploads if to_gpu else self.syncs)[calling_line()] += 1

    @contextlib.contextmanager
    def flag(self, name):
        before = getattr(self, name)
        setattr(self, name, True)
        try:
            yield
        finally:
            setattr(self, name, before)

    def _release(self, size):
        self.allocated -= size


class Placement(TorchFunctionMode):
    """Where tensors say that they are, and how they move."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        gpu, kwargs, name = self.gpu, dict(kwargs or {}), getattr(func, "__name__", "")
        here = bool(args) and on_gpu(args[0])
        if name == "__get__":
            answers = {"device": gpu.device, "is_cpu": False, f"is_{gpu.device.type}": True}
            attribute = getattr(func.__self__, "__name__", "")
            return answers[attribute] if here and attribute in answers else func(*args)
        if name in ("numpy", "__array__") and here:
            raise TypeError(f"A tensor on {gpu.device} cannot become an array, at {calling_line()}")
        if name == "tolist" and here:
            gpu.count_transfer()
        if name in ("cpu", "cuda"):
            return args[0] if here == (name == "cuda") else gpu.transfer(args[0], name == "cuda")
        if name == "to":
            return self._to(*args, **kwargs)
        if name == "scaled_dot_product_attention" and here and gpu.device.type == "cuda":
            self._check_attention(*args[:3])
        if here and gpu.device.type == "mps":
            self._check_mps(name, args, kwargs)

        named = gpu.is_named_by(kwargs.get("device")) and name != "_parse_to"
        involved = named or any(map(on_gpu, tensors_in(args, kwargs)))
        generator = kwargs.get("generator")
        if generator is not None and getattr(generator, "on_gpu", False) != involved:
            raise RuntimeError("The generator is on another device than the tensor.")
        if named:
            kwargs["device"] = "cpu"
            if name in ("tensor", "as_tensor", "asarray") and not here:
                return gpu.transfer(func(*args, **kwargs), to_gpu=True)
        with gpu.flag("creating") if involved else contextlib.nullcontext():
            return func(*args, **kwargs)

    def _to(self, tensor, *targets, device=None, dtype=None, copy=False, **_):
        to_gpu = on_gpu(tensor)
        for target in (*targets, device):
            if isinstance(target, torch.Tensor):
                to_gpu, dtype = on_gpu(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif isinstance(target, str | torch.device):
                to_gpu = self.gpu.is_named_by(target)
        if to_gpu != on_gpu(tensor):
            return self.gpu.transfer(tensor, to_gpu, dtype)
        return tensor.to(dtype or tensor.dtype, copy=copy)

    @staticmethod
    def _check_mps(name, args, kwargs):
        """Some Macs answer these calls with wrong numbers, and no error."""
        if name == "linear" and tensors_in(args[2:], kwargs.get("bias")):
            raise RuntimeError(f"MPS may drop the bias, at {calling_line()}")
        if name == "scaled_dot_product_attention" and not all(x.is_contiguous() for x in args[:3]):
            raise RuntimeError(f"MPS may misread a strided view, at {calling_line()}")

    @staticmethod
    def _check_attention(query, key, value):
        """CUDA's fast kernels need these; without them, all scores would be held in memory."""
        assert query.dim() == 4 and max(query.shape[:2]) <= 65_535, query.shape
        assert query.stride(-1) == key.stride(-1) == value.stride(-1) == 1
        if calling_line().startswith("tabpfn_ext"):
            assert not torch.backends.cuda.cudnn_sdp_enabled(), "attention may go to cuDNN"


class Operations(TorchDispatchMode):
    """Runs each operation on the CPU, after the checks that a GPU would make."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            # Inference mode, which tabpfn uses, hands composite operations over in one piece.
            if torch.is_inference_mode_enabled() and func.has_kernel_for_dispatch_key(COMPOSITE):
                with self:
                    return func._op_dk(COMPOSITE, *args, **kwargs)
            result = func(*args, **kwargs)
            if not (self.gpu.copying or func.is_view):
                self._account(func, args, kwargs, result)
            return result

    def _account(self, func, args, kwargs, result):
        gpu, name = self.gpu, func.overloadpacket.__name__
        inputs, outputs = tensors_in(args, kwargs), tensors_in(result)
        in_backward = torch._C._current_graph_task_id() != -1
        if not (any(map(on_gpu, inputs)) if inputs else gpu.creating or in_backward):
            return
        if name == "copy_" and not all(map(on_gpu, inputs)):
            gpu.count_transfer(to_gpu=on_gpu(inputs[0]))
            return
        self._check_devices(name, args, inputs)
        for tensor in outputs:
            if tensor.dim() or not any(tensor is each for each in inputs):
                gpu.adopt(tensor)
        if name in WAITING:
            gpu.count_transfer()
        if name in LAUNCHING_NOTHING:
            return
        if gpu.capture is not None:
            gpu.capture.append((func, args, kwargs, outputs))
            return
        gpu.operations[calling_line()] += 1
        read = inputs[1:] if name == "copy_" else inputs
        gpu.traffic += sum(tensor.nbytes for tensor in read + outputs)

    def _check_devices(self, name, args, inputs):
        """Only scalars and indices may come from the host."""
        indices = tensors_in(args[1]) if name in INDEXING else []
        for index in indices:
            if not on_gpu(index):
                self.gpu.count_transfer(to_gpu=True)
            elif index.dtype == torch.bool:
                self.gpu.count_transfer()
        for tensor in inputs:
            if tensor.dim() and not on_gpu(tensor) and not any(tensor is i for i in indices):
                raise RuntimeError(f"{name} mixes {self.gpu.device} and cpu, at {calling_line()}")


class Graph:
    """As a CUDA graph does, it replays the captured operations on the captured tensors."""

    def __init__(self, gpu):
        self._gpu = gpu

    def capture_begin(self, *args, **kwargs):
        self._gpu.capture = self._steps = []

    def capture_end(self):
        self._gpu.capture = None

    def replay(self):
        with self._gpu.flag("copying"):
            for func, args, kwargs, outputs in self._steps:
                for output, new in zip(outputs, tensors_in(func(*args, **kwargs)), strict=True):
                    output.copy_(new)
        self._gpu.operations[calling_line()] += 1


def stand_ins(gpu):
    """(owner, name, replacement) for what torch would get from the driver."""

    class AnyGenerator(type(REAL_GENERATOR)):
        def __instancecheck__(cls, value):
            return isinstance(value, REAL_GENERATOR)

    class Generator(REAL_GENERATOR, metaclass=AnyGenerator):
        def __new__(cls, device="cpu"):
            return super().__new__(cls)

        def __init__(self, device="cpu"):
            self.on_gpu = gpu.is_named_by(device)

    class autocast(REAL_AUTOCAST):
        def __init__(self, device_type, dtype=None, *args, **kwargs):
            if device_type == gpu.device.type:
                device_type, dtype = "cpu", dtype or torch.float16
            super().__init__(device_type, dtype, *args, **kwargs)

    def load_tensors(file, map_location=None, **kwargs):
        loaded = REAL_LOAD(file, map_location="cpu", **kwargs)
        for tensor in tensors_in(loaded) if gpu.is_named_by(map_location) else []:
            gpu.adopt(tensor)
        return loaded

    def always(value):
        return lambda *args, **kwargs: value

    if gpu.device.type == "mps":
        yield torch.backends.mps, "is_available", always(True)
        answers = {
            "is_available": True,
            "recommended_max_memory": gpu.memory,
            "current_allocated_memory": 0,
            "driver_allocated_memory": 0,
            "empty_cache": None,
        }
    else:
        yield torch.cuda, "mem_get_info", lambda *args: (gpu.free, gpu.memory)
        yield torch.cuda, "max_memory_allocated", lambda *args: gpu.peak
        yield torch.cuda, "CUDAGraph", lambda: Graph(gpu)
        yield from ((torch.cuda, name, mock.MagicMock()) for name in ("device", "stream", "Stream"))
        answers = {
            "is_available": True,
            "device_count": 1,
            "current_device": 0,
            "get_device_capability": (8, 0),
            "get_arch_list": ["sm_75", "sm_80", "sm_90", "compute_90"],
            "get_device_name": "Pretend GPU",
            "get_device_properties": mock.Mock(total_memory=gpu.memory, major=8, minor=0),
            "is_current_stream_capturing": False,
            "memory_allocated": 0,
            "memory_reserved": 0,
            "current_stream": mock.MagicMock(),
            "Event": mock.MagicMock(),
        }
        idle = "empty_cache _lazy_init set_device graph_pool_handle reset_peak_memory_stats"
        answers |= dict.fromkeys(idle.split())
    module = getattr(torch, gpu.device.type)
    yield from ((module, name, always(answer)) for name, answer in answers.items())
    yield module, "synchronize", lambda *args, **kwargs: gpu.count_transfer()
    # In a build for CUDA, optimizers and data loaders would reach the real driver through this.
    yield torch.accelerator, "current_accelerator", always(None)
    yield torch.accelerator, "is_available", always(False)
    yield torch, "Generator", Generator
    yield torch, "autocast", autocast
    yield torch.amp, "autocast", autocast
    yield torch, "load", load_tensors


@contextlib.contextmanager
def pretend_gpu(kind="cuda", memory=24 * 2**30):
    """Pretend to have a `cuda` GPU, or an `mps` one, which refuses float64 and known bugs."""
    gpu = Gpu(kind, memory)
    with contextlib.ExitStack() as stack:
        load._load.cache_clear()  # networks must neither come from another device nor outlive this
        stack.callback(load._load.cache_clear)
        for owner, name, replacement in stand_ins(gpu):
            stack.enter_context(mock.patch.object(owner, name, replacement))
        stack.enter_context(Placement(gpu))
        stack.enter_context(Operations(gpu))
        yield gpu
