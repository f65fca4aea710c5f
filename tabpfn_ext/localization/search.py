"""Exact nearest neighbours, with answers that no batch size or device changes.

Points lie on a grid, where float64 computes every distance without rounding. A library's
float32 search is faster, but its rounding lets a batch decide between close rows.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tabpfn_ext.backbone.budget import Budget

GRID_STEPS = 2**13  # per unit
GRID_LIMIT = 2**21  # in steps
POINT_BLOCK = 16_384  # fixed, because it decides between equally distant rows
CPU_QUERY_BLOCK = 256


class Neighbors(NamedTuple):
    """Both are (queries, count), with the nearest first."""

    distances: np.ndarray
    rows: np.ndarray


def snap_to_grid(coordinates: Tensor) -> Tensor:
    return (coordinates * GRID_STEPS).round().clamp(-GRID_LIMIT, GRID_LIMIT).float() / GRID_STEPS


class PointIndex:
    """Points that are searched again and again. They stay on the device, if they fit there."""

    def __init__(self, points: np.ndarray) -> None:
        self._points = points
        self._on_device: Tensor | None = None

    def nearest(
        self, queries: np.ndarray, count: int, budget: Budget, farthest: bool = False
    ) -> Neighbors:
        if self._on_device is None and self._points.nbytes <= budget.half:
            device = budget.network.runtime.float64_device
            self._on_device = torch.from_numpy(self._points).to(device)
        points = self._points if self._on_device is None else self._on_device
        return nearest(points, queries, count, budget, farthest)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_on_device": None}


def nearest(
    points: np.ndarray | Tensor,
    queries: np.ndarray,
    count: int,
    budget: Budget,
    farthest: bool = False,
) -> Neighbors:
    """Return each query's `count` nearest points, by Euclidean distance."""
    device = budget.network.runtime.float64_device
    block_queries = max(1, budget.half // (24 * (min(POINT_BLOCK, len(points)) + count)))
    if device.type == "cpu":
        block_queries = min(block_queries, CPU_QUERY_BLOCK)
    wide_queries = _float64_on(device, queries)
    best: dict[int, tuple[Tensor, Tensor]] = {}
    for start in range(0, len(points), POINT_BLOCK):
        block = _float64_on(device, points[start : start + POINT_BLOCK])
        norms = block.square().sum(1)
        for position, part in enumerate(wide_queries.split(block_queries)):
            # The query's own norm is the same for all points, so it is added only at the end.
            distances = torch.addmm(norms, part, block.T, alpha=-2)
            found, rows = distances.topk(min(count, len(block)), largest=farthest)
            if start:
                found = torch.cat([best[position][0], found], 1)
                rows = torch.cat([best[position][1], rows + start], 1)
                found, kept = found.topk(min(count, found.shape[1]), largest=farthest)
                rows = rows.gather(1, kept)
            best[position] = found, rows
    found, rows = map(torch.cat, zip(*best.values(), strict=True))
    distances = (found + wide_queries.square().sum(1, keepdim=True)).clamp_min(0).sqrt()
    return Neighbors(distances.cpu().numpy(), rows.cpu().numpy())


def without_own_rows(found: Neighbors, own_rows: np.ndarray) -> Neighbors:
    """Drop each query's own row. Among equal rows it may be absent; then the last one goes."""
    others = (found.rows == own_rows[:, None]).argsort(axis=1, kind="stable")[:, :-1]
    return Neighbors(*(np.take_along_axis(part, others, axis=1) for part in found))


def _float64_on(device: torch.device, points: np.ndarray | Tensor) -> Tensor:
    # Moved before it is widened, so that half the bytes travel.
    return torch.as_tensor(points).to(device).double()
