"""The settings of a pretraining run, and the batch that each step draws."""

from dataclasses import dataclass

import numpy as np

from tabpfn_ext.backbone.prior import Tasks, draw_tasks, log_uniform

WARM_UP_STEPS = 200
DECAY_SHARE = 0.6  # closing share of the steps in which the rate falls to 0
CONTEXT_SHARE = 11 / 16
MIN_ROWS = 48


@dataclass(frozen=True)
class Recipe:
    steps: int
    width: int
    cells_per_step: int
    max_rows: int
    max_features: int
    rate: float
    exit_weight: float
    local_share: float
    seed: int

    def rate_at(self, step: int) -> float:
        rising = (step + 1) / min(WARM_UP_STEPS, self.steps / 10 + 1)
        return self.rate * min(1.0, rising, (1 - step / self.steps) / DECAY_SHARE)

    def __getitem__(self, step: int) -> Tasks:
        """The step's batch, whatever came before: a resumed run sees the same tasks."""
        random = np.random.default_rng([self.seed, 1, step])
        rows = round(log_uniform(random, MIN_ROWS, self.max_rows))
        columns = round(log_uniform(random, 2, self.max_features))
        tasks = max(1, self.cells_per_step // (rows * (columns // 2 + 1)))
        context_rows = round(rows * CONTEXT_SHARE)
        return draw_tasks(
            random, tasks, context_rows, rows - context_rows, columns, local_share=self.local_share
        )


def validation_tasks() -> list[Tasks]:
    """The same 64 tasks for every recipe, a quarter of them neighbourhoods."""
    random = np.random.default_rng([0, 0])
    shapes = (64, 4), (128, 8), (128, 24), (512, 8)
    return [draw_tasks(random, 16, rows, 64, columns, local_share=0.25) for rows, columns in shapes]
