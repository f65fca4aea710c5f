"""From a selector's `Selection` to a checked list of distinct readings for the backbone."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tabpfn_ext.contexts.selection import Selection
from tabpfn_ext.contexts.training import Training

SHORTEST_PADDED_LENGTH = 32


class Reading(NamedTuple):
    """One context as one ensemble member reads it. It is hashable, as the cache's key."""

    row_bytes: bytes
    column_bytes: bytes
    member: int
    padded_length: int

    @property
    def rows(self) -> np.ndarray:
        return np.frombuffer(self.row_bytes, np.int32)

    @property
    def columns(self) -> np.ndarray:
        return np.frombuffer(self.column_bytes, bool)


class Routing(NamedTuple):
    readings: list[Reading]
    reading_of: np.ndarray  # (queries, slots): the readings that answer each query, or -1 for none
    weights: np.ndarray  # (queries, slots): each query's sum to 1

    @classmethod
    def of(cls, selection: Selection, queries: int, training: Training, members: int) -> "Routing":
        """Check a selection for `queries` rows, and merge the contexts that are equal."""
        if not isinstance(selection, Selection):
            raise TypeError(f"select must return a Selection, not {type(selection).__name__}.")
        contexts, table_shape = selection.contexts, training.features.shape
        routes, weights = _routes_and_weights(selection, queries)
        columns = _columns(selection, table_shape[1])
        if selection.members is None:
            readers = np.broadcast_to(np.arange(members), (len(contexts), members))
        else:
            readers = _positions(selection.members, "members", members).reshape(len(contexts), 1)

        numbers: dict[Reading, int] = {}
        readings_of_context = np.full(readers.shape, -1)
        for context in np.unique(routes[weights > 0]):
            # Sorted, so that the same rows in another order are the same reading.
            rows = np.sort(_positions(contexts[context], "contexts", table_shape[0]))
            length = len(rows) if isinstance(contexts, np.ndarray) else _padded_length(len(rows))
            shown = rows.astype(np.int32).tobytes(), columns[context].tobytes()
            readings_of_context[context] = [
                numbers.setdefault(Reading(*shown, member, length), len(numbers))
                for member in readers[context].tolist()
            ]
        weights = weights.repeat(readers.shape[1], axis=1)
        reading_of = np.where(weights > 0, readings_of_context[routes].reshape(queries, -1), -1)
        return cls(list(numbers), reading_of, weights / weights.sum(1, keepdims=True))

    @property
    def lengths(self) -> np.ndarray:
        """The rows in the context of each of (queries, slots)."""
        return np.array([len(reading.rows) for reading in self.readings])[self.reading_of]

    def queries_by_reading(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each reading, the queries that it answers, and in which of their slots."""
        flat = self.reading_of.ravel()
        ends = np.bincount(flat + 1, minlength=len(self.readings) + 1).cumsum()
        places = np.split(flat.argsort(kind="stable"), ends[:-1])[1:]  # without the unused slots
        return [np.divmod(each, self.reading_of.shape[1]) for each in places]

    def row_weights(self, training: Training) -> sparse.csr_array:
        """Spread each context's weight evenly over its rows: (queries, the user's rows)."""
        lengths = np.array([len(reading.rows) for reading in self.readings])
        rows = training.source_rows[np.concatenate([reading.rows for reading in self.readings])]
        by_reading = (1 / lengths).repeat(lengths), rows, np.append(0, lengths.cumsum())
        query, slot = np.nonzero(self.weights)
        by_query = self.weights[query, slot], (query, self.reading_of[query, slot])
        return sparse.csr_array(by_query, (len(self.weights), len(lengths))) @ sparse.csr_array(
            by_reading, (len(lengths), len(training.originals))
        )

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each query's weighted mean of values (queries, slots, ...)."""
        return np.einsum("qs,qs...->q...", self.weights, values)


def _padded_length(rows: int) -> int:
    """Round up to 32, 48, 64, 96, 128 and so on, so that few shapes serve all contexts."""
    power = max(SHORTEST_PADDED_LENGTH, 1 << (rows - 1).bit_length())
    return power * 3 // 4 if SHORTEST_PADDED_LENGTH < rows <= power * 3 // 4 else power


def _routes_and_weights(selection: Selection, queries: int) -> tuple[np.ndarray, np.ndarray]:
    count = len(selection.contexts)
    routes = np.arange(count) if selection.routes is None else selection.routes
    routes = _positions(routes, "routes", count)
    if len(routes) != queries:
        raise ValueError(f"The Selection has {len(routes)} routes or contexts for {queries} rows.")
    routes = routes.reshape(queries, -1)
    if selection.weights is None:
        return routes, np.ones(routes.shape)
    weights = np.asarray(selection.weights, dtype=np.float64)
    if weights.size != routes.size:
        raise ValueError(f"The Selection's weights must have the routes' shape, {routes.shape}.")
    weights = weights.reshape(routes.shape)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any(1).all()):
        raise ValueError("The Selection's weights must be 0 or more, with one above 0 in each row.")
    return routes, weights


def _columns(selection: Selection, count: int) -> np.ndarray:
    columns = np.ones(count, bool) if selection.columns is None else np.asarray(selection.columns)
    if columns.dtype != bool or columns.shape[-1:] != (count,):
        raise ValueError(f"The Selection's columns must be booleans, one for each of {count}.")
    return np.broadcast_to(columns, (len(selection.contexts), count))


def _positions(given: object, field: str, limit: int) -> np.ndarray:
    positions = np.asarray(given)
    is_valid = positions.size and positions.dtype.kind in "iu"
    if not (is_valid and positions.min() >= 0 and positions.max() < limit):
        raise ValueError(
            f"The Selection's {field} must not be empty, and hold integers from 0 to {limit - 1}."
        )
    return positions
