"""How much TabPFN a table gets: the richest forest whose estimated cost is within an allowance.

The estimate counts operations and reads no clock, so a busy machine gets the same design.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tabpfn_ext.backbone.network import Network
from tabpfn_ext.contexts.relevance import useful_column_count
from tabpfn_ext.early_exit.depths import MIN_LAYER, typical_depth
from tabpfn_ext.early_exit.heads import Heads

MINI_WIDTH = 64
CPU_OPERATIONS = 1.5e11  # in a second, on one core
GPU_SPEED = 30  # times that; a cautious guess, as no GPU has been measured
SECONDS_FOR_1000_ROWS = 0.12  # with `mini`
ROWS_POWER = 0.9  # the base models catch up on long tables
WIDTH_POWER = 2.75  # the cost of a layer grows with the square, and a stronger backbone earns more
WITHOUT_BOOSTING = 15  # times as much, since TabPFN then does the boosted trees' work too
TIME_SHARE = 0.35  # of a time limit
MOST_CACHE_BYTES = 4 * 2**30
MOST_TREES = 8
CELLS_IN_A_SECOND, CELLS_OF_ANY_ROW = 500_000, 40  # that the base models can learn from


def affordable_rows(columns: int, time_limit: float) -> int:
    """How many training rows a time limit leaves room for."""
    return int(np.clip(CELLS_IN_A_SECOND * time_limit / (columns + CELLS_OF_ANY_ROW), 1_000, 2**31))


@dataclass(frozen=True)
class Design:
    trees: int
    context_rows: int
    columns: int  # of the table's own, that a context shows
    depth: int
    covered_rows: int = 0  # that each tree's contexts hold; its easiest leaves may be left out
    row_seconds: float = 0.0  # the estimated cost of one such row
    may_stop: bool = True  # before the last tree, if more would gain nothing


@dataclass(frozen=True)
class Designer:
    network: Network
    heads: Heads | None
    relevance: np.ndarray
    score_columns: int

    def allowed_seconds(self, table_rows: int, boosting: bool, time_limit: float) -> float:
        with_mini = SECONDS_FOR_1000_ROWS * (table_rows / 1000) ** ROWS_POWER
        usual = with_mini * (self.network.width / MINI_WIDTH) ** WIDTH_POWER
        return min(usual * (1 if boosting else WITHOUT_BOOSTING), TIME_SHARE * time_limit)

    def choose(self, rows: int, seconds: float, trees: int | str, length: int | str) -> Design:
        """Design a forest for so many rows. The user may have given its `trees` and `length`."""
        for design in self._from_rich_to_plain(rows):
            if trees != "auto":
                design = replace(design, trees=int(trees), may_stop=False)
            if length != "auto":
                design = replace(design, context_rows=min(rows, int(length)))
            row_seconds, row_bytes = self._cost_of_a_row(design)
            affordable = min(seconds / row_seconds, MOST_CACHE_BYTES / row_bytes)
            if rows * design.trees <= affordable:
                break
        covered = max(1, int(affordable)) if design.may_stop else rows
        return replace(design, covered_rows=min(rows, covered), row_seconds=row_seconds)

    def _from_rich_to_plain(self, rows: int) -> Iterator[Design]:
        """Each step gives up what costs the least accuracy for the time that it saves."""
        width, depth = self.network.width, self.network.depth
        longest = max(width**2 // 16, 4 * width)  # a wider backbone makes use of far more rows
        is_long = rows > 8 * width
        columns = useful_column_count(self.relevance, self.network, is_long)
        steps: list[dict[str, Any]] = [{}]
        if self.heads:
            steps.append({"depth": typical_depth(self.heads.profile, min(MIN_LAYER, depth))})
        steps += [{"context_rows": 4 * width}] * is_long
        steps += [{"trees": 6}, {"trees": 5}, {"trees": 4}]
        steps += [{"columns": min(columns, max(5, round(0.6 * columns)))}]
        steps += [{"context_rows": 3 * width}] * is_long
        steps += [{"trees": 3}, {"trees": 2}, {"trees": 1}]
        design = Design(MOST_TREES, rows if rows <= 2 * longest else longest, columns, depth)
        for step in steps:
            design = replace(design, **step)
            yield design

    def _cost_of_a_row(self, design: Design) -> tuple[float, float]:
        """The seconds that a row of a context takes, and the bytes of its KV cache."""
        network, width = self.network, self.network.width
        cells = network.cell_count(design.columns + self.score_columns) * design.depth
        operations = 24 * width**2 + 4 * width * design.context_rows  # products, and attention
        speed = CPU_OPERATIONS * (1 if network.runtime.device.type == "cpu" else GPU_SPEED)
        key_and_value = 4 * width / network.config.nhead  # of one attention head, in half precision
        return cells * operations / speed, cells * key_and_value
