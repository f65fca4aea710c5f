"""The largest table that we load."""

MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
MAX_CLASSES = 1_000


def check_shape(rows: int, columns: int) -> None:
    """Refuse a table beyond the limits; callers ask before they allocate it."""
    for what, count, limit in (
        ("rows", rows, MAX_ROWS),
        ("columns", columns, MAX_COLUMNS),
        ("cells", rows * columns, MAX_CELLS),
    ):
        if count > limit:
            raise ValueError(f"It has {count:,} {what}; the limit is {limit:,}. Use a part of it.")
