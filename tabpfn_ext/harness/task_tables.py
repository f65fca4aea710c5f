"""The tables of a run. Those that were loaded to learn their type are kept, if they fit."""

from collections.abc import Callable
from pathlib import Path

from cachetools import LRUCache

from tabpfn_ext.datasets.benchmarks import TaskSpec
from tabpfn_ext.datasets.loading import Dataset, TableError, load_dataset
from tabpfn_ext.results.columns import CLASSIFICATION, problem_of

KEPT_BYTES = 256 * 2**20


class TaskTables:
    """Loads tables and says their notes. `errors` tells, by task name, why one is not to be had."""

    def __init__(self, data_dir: Path | None, say: Callable[[str], None]) -> None:
        self.errors: dict[str, str] = {}
        self._data_dir, self._say = data_dir, say
        self._kept: LRUCache[str, Dataset] = LRUCache(KEPT_BYTES, _counted_bytes)

    def load(self, task: TaskSpec) -> Dataset | None:
        if task.name not in self._kept and task.name not in self.errors:
            try:
                table = self._kept[task.name] = load_dataset(task, self._data_dir)
            except TableError as error:
                self.errors[task.name] = f"TableError: {error}"
                self._say(str(error))
                return None
            for note in table.notes:
                self._say(f"{task.name}: {note}")
        return self._kept.get(task.name)

    def type_of(self, task: TaskSpec) -> str:
        """Return classification or regression, loading the table only if its suite does not say."""
        if task.type:
            return problem_of(task.type)
        table = self.load(task)
        return problem_of(table.type) if table else CLASSIFICATION


def _counted_bytes(table: Dataset) -> int:
    """A table above the limit counts as just filling it, so that the latest is always kept."""
    return min(KEPT_BYTES, int(table.features.memory_usage(deep=True).sum()))
