"""Exact nearest neighbours, with answers that no batch size or device changes.

Points lie on an integer grid, where float64 computes every distance without rounding. A
library's float32 search is faster, but its rounding lets a batch decide between close rows.
"""

import torch
from torch import Tensor

from tabpfn_ext.backbone.budget import Budget

GRID_STEPS = 2**13  # per unit
GRID_LIMIT = 2**21
POINT_BLOCK = 16_384  # fixed, because it decides between equally distant rows
CPU_QUERY_BLOCK = 256


def snap_to_grid(coordinates: Tensor) -> Tensor:
    return (coordinates * GRID_STEPS).round().clamp(-GRID_LIMIT, GRID_LIMIT).float()


def nearest(
    points: Tensor, queries: Tensor, count: int, budget: Budget, farthest: bool = False
) -> Tensor:
    """Return each query's `count` nearest points as indices (queries, count), nearest first."""
    device = budget.network.runtime.device
    block_queries = max(1, budget.half // (24 * (min(POINT_BLOCK, len(points)) + count)))
    if device.type == "cpu":
        block_queries = min(block_queries, CPU_QUERY_BLOCK)
    best: dict[int, tuple[Tensor, Tensor]] = {}
    for start in range(0, len(points), POINT_BLOCK):
        block = points[start : start + POINT_BLOCK].to(device, torch.float64)
        norms = block.square().sum(1)
        for position, part in enumerate(queries.split(block_queries)):
            # The query's own norm is the same for all points, so it is left out.
            distances = torch.addmm(norms, part.to(device, torch.float64), block.T, alpha=-2)
            found, indices = distances.topk(min(count, len(block)), largest=farthest)
            if start:
                found = torch.cat([best[position][0], found], 1)
                indices = torch.cat([best[position][1], indices + start], 1)
                found, kept = found.topk(min(count, found.shape[1]), largest=farthest)
                indices = indices.gather(1, kept)
            best[position] = found, indices
    return torch.cat([indices for _, indices in best.values()]).cpu()
