"""How much goes through the engine at once."""

from dataclasses import dataclass

from tabpfn_ext.backbone.network import Network

DEFAULT_CPU_BYTES = 2 * 2**30
DEFAULT_GPU_SHARE = 0.25
CPU_BATCH_CELLS = 32_768  # larger batches fall out of the processor's cache and gain nothing


@dataclass(frozen=True)
class Budget:
    """Half of the memory is for the batch in flight, and half for what is kept for later.

    One context and one query always go through, however small the budget.
    """

    network: Network
    half: int  # bytes

    @classmethod
    def of(cls, network: Network, memory_mb: float | None) -> "Budget":
        if memory_mb is not None:
            return cls(network, int(memory_mb * 2**20) // 2)
        if network.runtime.device.type == "cuda":
            return cls(network, int(network.runtime.total_memory * DEFAULT_GPU_SHARE) // 2)
        return cls(network, DEFAULT_CPU_BYTES // 2)

    def queries(self, columns: int) -> int:
        """Query rows in a batch."""
        return self._rows(columns, context=False)

    def ensemble_queries(self, cells: int) -> int:
        """Query rows whose states, of `cells` over all members, can be held at once."""
        return max(1, min(65_536, self.half // (cells * self.network.row_bytes(0))))

    def contexts(self, rows: int, columns: int) -> int:
        """Contexts in a batch."""
        return max(1, self._rows(columns, context=True) // rows)

    def table_rows(self, columns: int) -> int:
        """Rows of a user's table to convert at a time, allowing for a few float64 copies."""
        return max(1, min(65_536, self.half // (64 * columns)))

    def _rows(self, columns: int, context: bool) -> int:
        rows = self.half // self.network.row_bytes(columns, context)
        if self.network.runtime.device.type == "cpu":
            rows = min(rows, CPU_BATCH_CELLS // self.network.cell_count(columns))
        return max(1, rows)
