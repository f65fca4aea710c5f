"""What a method asks of the runner: which training rows answer each query."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Selection(NamedTuple):
    """The contexts for some queries. `Selection(neighbors)` gives query i the rows `neighbors[i]`.

    Attributes
    ----------
    contexts : array of shape (n_contexts, n_rows), or a list of arrays of any lengths
        Each context's rows, as positions in the `TrainingRows`.
    routes : array of shape (n_queries, n_routes), optional
        The contexts that answer each query. By default, context i answers query i.
    weights : array of shape (n_queries, n_routes), optional
        What each route's answer counts; equal by default. A route of weight 0 costs nothing.
    columns : boolean array of shape (n_contexts, n_columns) or (n_columns,), optional
        The columns of `features` that each context shows the backbone. By default, all.
    members : array of shape (n_contexts,), optional
        The one ensemble member that reads each context. By default, every member reads it.
    """

    contexts: np.ndarray | Sequence[np.ndarray]
    routes: np.ndarray | None = None
    weights: np.ndarray | None = None
    columns: np.ndarray | None = None
    members: np.ndarray | None = None
