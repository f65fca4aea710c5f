"""How much goes through the engine at once, and what happens when memory runs out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

from tabpfn_ext.backbone.network import Network
from tabpfn_ext.backbone.runtime import Memory

DEFAULT_CPU_BYTES = 2 * 2**30
DEFAULT_GPU_SHARE = 0.25
CPU_BATCH_CELLS = 32_768  # larger batches fall out of the processor's cache and gain nothing
RESIDENT_SHARE = 0.75  # of the usable memory, for contexts that stay; the rest is for queries
MAX_HALVINGS = 6
COPIES_OF_A_TABLE = 8  # in float64, that converting a user's rows may hold at once
BYTES_PER_OUTPUT = 32  # a logit, and its copies in float64 on the way to an answer
MOST_OUTPUT_BYTES = 2**26  # larger batches of logits gain nothing

Result = TypeVar("Result")
Shapes = Sequence[Sequence[int]]  # (rows, columns) of each context

_workers_on_device = 1


class ContextsTooLarge(MemoryError):
    """Raised before anything is allocated. A smaller batch would not help."""


def share_device(workers: int) -> None:
    """Say that this process is one of `workers` on its device, and may use only its share."""
    global _workers_on_device
    _workers_on_device = max(1, workers)


def usable_memory(network: Network) -> int:
    """What this process may take of the network's device."""
    return _own_share(network.device_memory)


def _own_share(memory: Memory) -> int:
    return min(memory.free, memory.total // _workers_on_device)


def context_bytes(network: Network, shapes: Shapes) -> int:
    """The peak memory of these contexts, held together with all their KV caches."""
    return sum(rows * network.row_bytes(columns, context=True) for rows, columns in shapes)


def refuse_if_too_large(network: Network, shapes: Shapes) -> None:
    """Fail before allocating if these contexts exceed the device's whole memory."""
    needed = context_bytes(network, shapes)
    if needed > 2**30 and needed > network.device_memory.total:
        raise ContextsTooLarge(
            f"Contexts of {shapes[0][0]:,} rows need {needed / 2**30:.0f} GiB, more than "
            f"{network.runtime.device} has. Use fewer rows in a context, or fewer estimators."
        )


@dataclass(frozen=True)
class Budget:
    """Half of the memory is for the batch in flight, and half for what is kept for later.

    Size what lives on the device from `half`, and numpy arrays and other tensors on the host from
    `host_half`. They differ only on a GPU, which may have more memory than its host can spare.
    One context and one query always go through, however small the budget.
    """

    network: Network
    half: int  # bytes
    host_half: int  # bytes, and never more than `half`
    cache_bytes: int  # for local contexts that stay on the device
    halvings: int = 0  # how often memory has run out

    @classmethod
    def of(cls, network: Network, memory_mb: float | None) -> "Budget":
        on_cpu = network.runtime.device.type == "cpu"
        host = min(DEFAULT_CPU_BYTES, _own_share(network.host_memory) // 2)
        if memory_mb is not None:
            device = int(memory_mb * 2**20)
        else:
            device = host if on_cpu else int(usable_memory(network) * DEFAULT_GPU_SHARE)
        cache = usable_memory(network) // 2 if memory_mb is None else device // 2
        return cls(network, device // 2, (device if on_cpu else min(device, host)) // 2, cache)

    def halved(self) -> "Budget":
        halves = self.half // 2, self.host_half // 2, self.cache_bytes // 2
        return Budget(self.network, *halves, self.halvings + 1)

    def holds(self, shapes: Shapes) -> bool:
        """Whether these contexts can all stay on the device, or must run one after another."""
        room = RESIDENT_SHARE * usable_memory(self.network) / 2**self.halvings
        return context_bytes(self.network, shapes) <= room

    def queries(self, columns: int) -> int:
        """Query rows in a batch."""
        return self._rows(columns, context=False)

    def decoded_queries(self, columns: int) -> int:
        """Query rows in a batch that is decoded: a regressor has thousands of logits a row."""
        row_bytes = BYTES_PER_OUTPUT * len(self.network.decoder.weights.output_bias)
        rows = min(self.host_half, MOST_OUTPUT_BYTES) // row_bytes
        return max(1, min(self.queries(columns), rows))

    def ensemble_queries(self, cells: int) -> int:
        """Query rows whose states, of `cells` over all members, can be held at once."""
        return max(1, min(self.table_rows(cells), self.half // (cells * self.network.row_bytes(0))))

    def contexts(self, rows: int, columns: int) -> int:
        """Contexts in a batch."""
        return max(1, self._rows(columns, context=True) // rows)

    def batches(self, shapes: Shapes) -> list[list[int]]:
        """Share contexts out among batches, by position. In a batch, their widths may differ."""
        batches: list[list[int]] = []
        last_rows = None
        for position in sorted(range(len(shapes)), key=lambda each: tuple(shapes[each])):
            rows, columns = shapes[position]  # the widest of its batch so far
            if rows != last_rows or len(batches[-1]) >= self.contexts(rows, columns):
                batches.append([])
            batches[-1].append(position)
            last_rows = rows
        return batches

    def table_rows(self, columns: int) -> int:
        """Rows of a user's table to convert at a time."""
        return max(1, min(65_536, self.host_half // (8 * COPIES_OF_A_TABLE * columns)))

    def _rows(self, columns: int, context: bool) -> int:
        rows = self.half // self.network.row_bytes(columns, context)
        if self.network.runtime.device.type == "cpu":
            cells = CPU_BATCH_CELLS >> self.halvings
            rows = min(rows, cells // self.network.cell_count(columns))
        return max(1, rows)


def halving_when_out_of_memory(budget: Budget, work: Callable[[Budget], Result]) -> Result:
    """Return `work(budget)`. Each time that memory runs out, start again with half the budget.

    `work` must drop whatever it built under an earlier budget.
    """
    while True:
        try:
            return work(budget)
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error) or budget.halvings >= MAX_HALVINGS:
                raise
        # Not inside `except`, where the traceback would still hold the failed batch's tensors.
        budget = budget.halved()


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return not isinstance(error, ContextsTooLarge)
    # The allocators of the CPU and of MPS raise a plain RuntimeError.
    return "can't allocate memory" in str(error) or "out of memory" in str(error)
