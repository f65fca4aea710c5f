"""A whole distribution for each of the base models' estimates, from their held-out errors."""

import numpy as np

from tabpfn_ext.contexts.groups import Groups
from tabpfn_ext.contexts.quantities import Quantities

KNOTS = 12
FEWEST_ROWS, MOST_ROWS = 40, 2_000  # around one knot
FAR = 3  # times the targets' range; so far beyond it the outermost knots lie
STANDARD_ERRORS = 2
SHIFTS = np.linspace(-0.3, 0.3, 13)


class ResidualDistributions:
    """Each knot is an estimate, with the targets of the rows whose estimates were nearest to it.

    Between two knots, a distribution is a blend of theirs. So it has their skew and their spread,
    and keeps within the targets' bounds.
    """

    def __init__(self, held_out: np.ndarray, task: Quantities, groups: Groups) -> None:
        rows = groups.thinned(np.arange(len(held_out)), seed=0)  # one entity is one error
        rows, warp, bounds = rows[held_out[rows].argsort()], task.warp, task.bounds
        estimates, targets = held_out[rows], task.labels[rows]
        inner, far = np.quantile(estimates, np.linspace(0, 1, KNOTS)), FAR * np.ptp(targets)
        knots = np.array([inner[0] - far, *inner, inner[-1] + far])
        size = min(len(targets), int(np.clip(len(targets) // 8, FEWEST_ROWS, MOST_ROWS)))
        first = (estimates.searchsorted(knots) - size // 2).clip(0, len(targets) - size)
        near = first[:, None] + np.arange(size)

        # Each target moves as its estimate does, to the knot. But a claim of 0 stays 0.
        moves = warp.apply(knots[:, None]) - warp.apply(estimates[near])
        moved = warp.undo(warp.apply(targets[near]) + moves).clip(*bounds)
        samples = np.where(np.isin(targets[near], bounds), targets[near], moved)

        # A knot stands where its own mean is, so that an estimate is its distribution's mean. Only
        # an error that the rows around the knot show clearly is taken for a bias, and corrected.
        errors = targets[near] - estimates[near]
        noise = STANDARD_ERRORS * errors.std(1) / size**0.5
        places = samples.mean(1) - (errors.mean(1) - errors.mean(1).clip(-noise, noise))
        self._places, self._samples = np.sort(places), samples[places.argsort()]
        self._means = self._samples.mean(1)

        # Last, all knots move a little, so that the means add up to the targets' total.
        def shifted(shift: float) -> np.ndarray:
            return warp.undo(warp.apply(self._places) - shift)

        totals = [np.interp(held_out, shifted(shift), self._means).sum() for shift in SHIFTS]
        self._places = shifted(np.interp(task.labels.sum(), totals, SHIFTS))

    def answers(self, estimates: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return each row's mean, followed by its quantiles."""
        at_knots = [self._means]
        if len(levels):
            # Weibull's rule covers a new target as often as the level says, even from few rows.
            at_knots += list(np.quantile(self._samples, levels, axis=1, method="weibull"))
        return np.column_stack([np.interp(estimates, self._places, at) for at in at_knots])
