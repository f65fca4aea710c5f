"""The tables of a run, one at a time."""

from collections.abc import Callable
from pathlib import Path

from tabpfn_ext.datasets.benchmarks import TaskSpec
from tabpfn_ext.datasets.loading import Dataset, TableError, load_dataset
from tabpfn_ext.results.columns import CLASSIFICATION, problem_of


class TaskTables:
    """Loads tables and says their notes. `errors` tells, by task name, why one is not to be had."""

    def __init__(self, data_dir: Path | None, say: Callable[[str], None]) -> None:
        self.errors: dict[str, str] = {}
        self._data_dir, self._say = data_dir, say
        self._latest: dict[str, Dataset] = {}  # so that a user's one table is read only once

    def load(self, task: TaskSpec) -> Dataset | None:
        if task.name not in self._latest and task.name not in self.errors:
            try:
                self._latest = {task.name: load_dataset(task, self._data_dir)}
            except TableError as error:
                self.errors[task.name] = f"TableError: {error}"
                self._say(str(error))
                return None
            for note in self._latest[task.name].notes:
                self._say(f"{task.name}: {note}")
        return self._latest.get(task.name)

    def type_of(self, task: TaskSpec) -> str:
        """Return classification or regression, loading the table only if its suite does not say."""
        if task.type:
            return problem_of(task.type)
        table = self.load(task)
        return problem_of(table.type) if table else CLASSIFICATION
