"""The largest table that we load."""

import psutil

MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 1_000_000_000
MAX_BYTES = 10_000_000_000
MAX_LINE_BYTES = 2**22
MAX_CLASSES = 1_000
LOADING_BYTES_PER_CELL = 32  # as read, as float64, and the copies in between
CHUNK_CELLS = 2_000_000  # a file is read in pieces of about this size


def check_size(rows: int = 0, columns: int = 0, n_bytes: int = 0) -> None:
    """Refuse a table beyond the limits; callers ask before they allocate it."""
    memory = psutil.virtual_memory().total
    for what, count, limit in (
        ("rows", rows, MAX_ROWS),
        ("columns", columns, MAX_COLUMNS),
        ("cells", rows * columns, MAX_CELLS),
        ("bytes", n_bytes, min(MAX_BYTES, memory // 2)),
        ("cells for this machine's memory", rows * columns, memory // LOADING_BYTES_PER_CELL),
    ):
        if count > limit:
            raise ValueError(f"Too many {what}: {count:,}, above {limit:,}. Use part of the table.")
