"""Regression targets: a table's signal with the noise, skew and rounding that real ones have."""

import numpy as np

from tabpfn_ext.training.prior.mechanisms import Random, any_mechanism, log_uniform, standardized


def noisy_target(random: Random, signal: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the target, and what it would be without noise. `signal` has unit variance."""
    errors = _errors(random, len(signal)) * noise
    if random.random() < 0.3:  # noise that grows or shrinks with the signal
        errors *= np.exp(random.normal(0, 0.4) * signal.clip(-3, 3))
    both = np.stack([signal + errors, signal]) / np.hypot(1, noise)
    if random.random() < 0.1:  # a floor or a ceiling that many rows reach
        side = random.choice([-1, 1])
        both = side * np.maximum(side * both, random.uniform(-1.5, 0.3))
    if random.random() < 0.35:  # skew, mostly to the right as in prices and counts
        skew = random.uniform(0.15, 1.1) * random.choice([1, -1], p=[0.85, 0.15])
        both = np.expm1(skew * both.clip(-4, 4)) / skew
    target, noiseless = both
    if random.random() < 0.15:  # counts or ratings
        step, offset = log_uniform(random, 0.15, 1.3), random.random()
        target = step * (np.round(target / step + offset) - offset)
    return target, noiseless


def rough_prediction(random: Random, x: np.ndarray, noiseless: np.ndarray) -> np.ndarray:
    """Another model's prediction, whose error is partly a function of `x` and partly random."""
    bias = any_mechanism(random, standardized(x).clip(-4, 4), 1)[:, 0]
    share = random.random()
    error = share * bias + (1 - share) * random.standard_normal(len(x))
    return noiseless + log_uniform(random, 0.04, 0.8) * noiseless.std() * error


def _errors(random: Random, rows: int) -> np.ndarray:
    kind = random.random()
    if kind < 0.55:
        return random.standard_normal(rows)
    if kind < 0.85:
        return 0.75 * random.standard_t(random.uniform(2.5, 8), rows)
    return standardized(random.gamma(log_uniform(random, 1, 8), size=(rows, 1)))[:, 0]
