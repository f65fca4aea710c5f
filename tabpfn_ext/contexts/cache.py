"""The contexts that have run, kept for later queries."""

from collections import Counter
from collections.abc import Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")

# A newcomer must have been asked for this many times as often as the context that it pushes out.
CLEAR_LEAD = 2


class ContextCache(Generic[Value]):
    """Keeps what comes first, until something else proves clearly more useful.

    Batches of queries ask for nearly all contexts, again and again. If those do not all fit,
    dropping the least recently used would drop each one just before its next use.
    """

    def __init__(self, room: int) -> None:
        self.room, self.size = room, 0
        self._kept: dict[Hashable, tuple[Value, int]] = {}
        self._requests: Counter[int] = Counter()  # by hash, as a key holds all of a context's rows

    def __len__(self) -> int:
        return len(self._kept)

    def get(self, key: Hashable) -> Value | None:
        self._requests[hash(key)] += 1
        return self._kept[key][0] if key in self._kept else None

    def offer(self, key: Hashable, value: Value, size: int) -> None:
        """Keep the value if there is room. An empty cache takes one of any size."""
        while self._kept and self.size + size > self.room:
            rarest = min(self._kept, key=lambda each: self._requests[hash(each)])
            if self._requests[hash(key)] <= CLEAR_LEAD * self._requests[hash(rarest)]:
                return
            self.size -= self._kept.pop(rarest)[1]
        self._kept[key] = value, size
        self.size += size
