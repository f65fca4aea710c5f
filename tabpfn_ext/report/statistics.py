"""The statistics. Inputs have a column per entrant and a row per (dataset, fold)."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

ALPHA = 0.05
ANCHOR_ELO = 1000
RESAMPLES = 2000
# With fewer datasets, bootstrap intervals and Friedman's test are both far too confident.
MIN_DATASETS = 5
# Every pair of entrants is credited with a tie of this weight, in datasets. Without it, an
# unbeaten entrant's rating would be infinite.
PRIOR_TIES = 0.1

Numbers = TypeVar("Numbers", pd.Series, pd.DataFrame)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def named(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True)
class RankTest:
    name: str
    p_value: float
    critical_difference: float | None
    groups: list[list[str]]  # entrants that the test cannot tell apart


def rounded_for_ties(values: Numbers) -> Numbers:
    """Keep about ten significant digits, so that the order of a sum cannot break a tie.

    A fixed number of decimals would make all errors equal on a target of a tiny scale.
    """
    scale = 2.0 ** np.frexp(values.to_numpy(float))[1]
    return (values / scale).round(10) * scale


def dataset_means(values: Numbers) -> Numbers:
    return rounded_for_ties(values.groupby(level="dataset").mean())


def mean_interval(values: pd.Series) -> Estimate:
    """The mean over datasets with Student's interval; for a single dataset, over its folds."""
    values = values.dropna()
    units, overlap = values.groupby(level="dataset").mean(), 0.0
    if len(units) == 1 and len(values) > 1:
        # Nadeau and Bengio's correction: the folds share most of their training rows.
        units, overlap = values, 1 / (len(values) - 1)
    if len(units) < 2:
        return Estimate(units.mean(), np.nan, np.nan)
    spread = np.sqrt(units.var() * (1 / len(units) + overlap))
    margin = stats.t.ppf(1 - ALPHA / 2, len(units) - 1) * spread
    return Estimate(units.mean(), units.mean() - margin, units.mean() + margin)


def ratio_interval(above: pd.Series, below: pd.Series) -> Estimate:
    """The geometric mean of a ratio. Few values get no interval, as it could span decades."""
    logs = np.log((above / below)[(above > 0) & (below > 0)])  # AMLB may round a time to 0
    value, low, high = np.exp(mean_interval(logs))
    datasets = len(logs.index.unique("dataset"))
    is_enough = (len(logs) if datasets == 1 else datasets) >= MIN_DATASETS
    return Estimate(value, low, high) if is_enough else Estimate(value, np.nan, np.nan)


def dataset_wins(errors: pd.DataFrame) -> np.ndarray:
    """The share of folds on which i beats j, a tie counting half: (datasets, i, j)."""
    shares = []
    for _, folds in errors.groupby(level="dataset"):
        own, other = folds.to_numpy()[:, :, None], folds.to_numpy()[:, None, :]
        shares.append(((own < other) + 0.5 * (own == other)).mean(axis=0))
    return np.stack(shares)


def win_rates(errors: pd.DataFrame) -> pd.DataFrame:
    rates = dataset_wins(errors).mean(axis=0)
    np.fill_diagonal(rates, np.nan)
    return pd.DataFrame(rates, errors.columns, errors.columns)


def elo_ratings(errors: pd.DataFrame, reference: str | None) -> pd.DataFrame:
    """Ratings with bootstrap intervals. The reference, or else the mean, is at `ANCHOR_ELO`."""
    wins = dataset_wins(errors)
    datasets = len(wins)
    draws = np.random.default_rng(0).multinomial(datasets, [1 / datasets] * datasets, RESAMPLES)
    weights = np.vstack([np.ones(datasets), draws])  # the sample itself, then its resamples
    strengths = _bradley_terry(np.tensordot(weights, wins, axes=1) + PRIOR_TIES / 2)
    if reference is not None:
        strengths = strengths - strengths[:, [errors.columns.get_loc(reference)]]
    ratings = ANCHOR_ELO + strengths * 400 / np.log(10)
    low, high = np.quantile(ratings[1:], [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    if datasets < MIN_DATASETS:
        low = high = np.nan
    columns = {"elo": ratings[0], "elo_low": low, "elo_high": high}
    return pd.DataFrame(columns, errors.columns).round(6)


def _bradley_terry(wins: np.ndarray) -> np.ndarray:
    """Log-strengths of greatest likelihood and mean 0, by Newton's method: (samples, entrants)."""
    games = wins + wins.transpose(0, 2, 1)
    strengths = np.zeros(wins.shape[:2])
    for _ in range(100):
        chance = expit(strengths[:, :, None] - strengths[:, None, :])
        gradient = (wins - games * chance).sum(axis=2, keepdims=True)
        weight = games * chance * (1 - chance)
        hessian = np.eye(wins.shape[1]) * weight.sum(axis=2, keepdims=True) - weight
        # Only differences are identified; adding 1 to every entry pins the mean.
        step = np.linalg.solve(hessian + 1, gradient)[:, :, 0]
        strengths += step
        if np.abs(step).max() < 1e-9:
            return strengths
    raise ArithmeticError("the Elo fit did not converge")


def dataset_ranks(errors: pd.DataFrame, failed: pd.DataFrame) -> pd.DataFrame:
    """Ranks by mean error. An imputed score does not tie with the one it was copied from."""
    failures = dataset_means(failed)  # at most 1, so only ties are affected
    return (dataset_means(errors).rank(axis=1, method="dense") + failures / 2).rank(axis=1)


def improvability(errors: pd.DataFrame) -> pd.Series:
    """The share of an entrant's error that the best entrant on each dataset avoids."""
    means = dataset_means(errors)
    return (1 - means.rdiv(means.min(axis=1), axis=0)).fillna(0).mean()  # 0 / 0 is perfect


def rank_test(ranks: pd.DataFrame) -> RankTest | None:
    """Friedman's test with Nemenyi's critical difference; for two entrants, the sign test."""
    datasets, entrants = ranks.shape
    if datasets < MIN_DATASETS or entrants < 2:
        return None
    means = ranks.mean().sort_values()
    everyone = [list(means.index)]
    if entrants == 2:
        won, lost = (int(count) for count in (ranks == 1).sum())
        p_value = stats.binomtest(won, won + lost).pvalue if won + lost else 1.0
        return RankTest("Sign test", p_value, None, [] if p_value < ALPHA else everyone)

    all_tie = (ranks.nunique(axis=1) == 1).all()  # which scipy would divide by
    p_value = 1.0 if all_tie else stats.friedmanchisquare(*ranks.to_numpy().T).pvalue
    quantile = stats.studentized_range.ppf(1 - ALPHA, entrants, np.inf)
    difference = quantile * np.sqrt(entrants * (entrants + 1) / (12 * datasets))
    groups: list[list[str]] = []
    for rank in means:
        group = list(means.index[means.between(rank, rank + difference)])
        if len(group) > 1 and not (groups and group[-1] in groups[-1]):
            groups.append(group)
    return RankTest("Friedman test", p_value, difference, groups if p_value < ALPHA else everyone)


def pareto_front(costs: np.ndarray) -> np.ndarray:
    """Which rows of (points, costs) no other row beats on one cost and matches on the rest."""
    own, other = costs[:, None], costs[None, :]
    beaten = np.all(other <= own, axis=2) & np.any(other < own, axis=2)
    return np.count_nonzero(beaten, axis=1) == 0
