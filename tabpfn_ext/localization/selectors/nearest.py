"""The paper's contexts: each query's nearest training rows in TabPFN's embedding."""

from tabpfn_ext.localization.search import PointIndex
from tabpfn_ext.localization.selector import ContextSelector, Rows, Selection, TrainingRows


class NearestRows(ContextSelector):
    """With `farthest`, it is the paper's control, the remote context."""

    reuses_contexts = False

    def __init__(self, farthest: bool = False) -> None:
        self.farthest = farthest

    def fit(self, training: TrainingRows) -> None:
        self._index, self._count = PointIndex(training.embedding), training.context_rows

    def select(self, queries: Rows) -> Selection:
        found = self._index.nearest(queries.embedding, self._count, queries.budget, self.farthest)
        return Selection(contexts=found.rows)
