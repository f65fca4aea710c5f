"""Early exit for local contexts: each runs only as deep as its own labels call for."""

import numpy as np
import torch

from tabpfn_ext.contexts.runner import Exit
from tabpfn_ext.early_exit.depths import MIN_LAYER, local_depths, typical_depth
from tabpfn_ext.early_exit.heads import Heads


def exit_by_purity(heads: Heads, table_rows: int, full_depth: int) -> Exit:
    def depth_of(labels: np.ndarray) -> int:
        # When one context is the whole table, the AUC rests on the ranking within it, however
        # pure it is. It takes the automatic exit's depth.
        if len(labels) == table_rows:
            return typical_depth(heads.profile, min(MIN_LAYER, full_depth))
        return int(local_depths(torch.from_numpy(np.bincount(labels))[None], heads.profile))

    return Exit(heads, depth_of)
