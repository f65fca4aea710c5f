"""How long, and on what tasks, exit heads are trained."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """Sizes are drawn log-uniformly between their bounds."""

    tasks: int = 1_536
    validation_tasks: int = 256
    context_rows: tuple[int, int] = (32, 512)
    queries: int = 64
    columns: tuple[int, int] = (2, 32)
    local_share: float = 0.1
    rate: float = 1e-3
    steps_per_batch: int = 8
    reuse: int = 4
    seed: int = 0


QUICK = Schedule()
PRESETS = {
    "quick": QUICK,
    "thorough": Schedule(
        tasks=6_144, validation_tasks=1_024, context_rows=(32, 1_024), columns=(2, 48)
    ),
    # 100 epochs of 1,024 steps of 8 tasks, with 1,152 rows each.
    "paper": Schedule(
        tasks=819_200,
        validation_tasks=1_024,
        context_rows=(1_024, 1_024),
        queries=128,
        columns=(2, 100),
        local_share=0.0,
        rate=3e-5,
        steps_per_batch=1,
        reuse=1,
    ),
}
