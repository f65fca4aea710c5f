"""Each statistic against independent code or a case worked by hand."""

import itertools

import numpy as np
import pandas as pd
import pytest
from autorank import autorank
from scipy import stats
from sklearn.linear_model import LogisticRegression

from tabpfn_ext.report import statistics


def as_grid(values: np.ndarray, folds: int = 1) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(
        [range(len(values) // folds), range(folds)], names=["dataset", "fold"]
    )
    return pd.DataFrame(values, index, list("ABCDE")[: np.shape(values)[1]])


def ranks_of(errors: pd.DataFrame) -> pd.DataFrame:
    return statistics.dataset_ranks(errors, failed=errors * 0)


@pytest.fixture
def errors() -> pd.DataFrame:
    """12 datasets of 4 folds, with ties, and one dataset with a fold less."""
    noise = np.random.default_rng(1).normal(0, 0.05, (48, 4))
    return as_grid((noise + np.array([0.2, 0.22, 0.25, 0.3])).round(1), folds=4).iloc[1:]


def test_elo_is_a_weighted_logistic_regression_on_the_games(errors):
    games = []
    for i, j in itertools.permutations(range(4), 2):
        players = np.eye(4)[i] - np.eye(4)[j]
        games += [(players, won, statistics.PRIOR_TIES / 2) for won in (0, 1)]
        for _, folds in errors.groupby("dataset"):
            for fold in folds.to_numpy():
                outcomes = (0, 1) if fold[i] == fold[j] else (int(fold[i] < fold[j]),)
                games += [(players, won, 1 / len(folds) / len(outcomes)) for won in outcomes]
    model = LogisticRegression(C=1e12, fit_intercept=False, tol=1e-10)
    strengths = model.fit(*map(np.array, zip(*games, strict=True))).coef_[0]

    expected = 1000 + 400 * (strengths - strengths[2]) / np.log(10)
    assert statistics.elo_ratings(errors, "C")["elo"].tolist() == pytest.approx(expected, abs=0.01)
    assert statistics.elo_ratings(errors, None)["elo"].mean() == pytest.approx(1000)


def test_elo_interval_matches_scipys_bootstrap_over_datasets():
    errors = as_grid(np.random.default_rng(2).normal([0, 0.5], 1, (200, 2)), folds=5)
    shares = (errors["A"] < errors["B"]).groupby("dataset").mean()

    def rating(share, axis):
        won, lost = share.sum(axis), (1 - share).sum(axis)
        prior = statistics.PRIOR_TIES / 2
        return 1000 + 400 * np.log10((won + prior) / (lost + prior))

    expected = stats.bootstrap([shares.to_numpy()], rating, method="percentile", random_state=0)
    ratings = statistics.elo_ratings(errors, "B")
    assert ratings.loc["A", ["elo_low", "elo_high"]].tolist() == pytest.approx(
        list(expected.confidence_interval), abs=5
    )
    assert ratings.loc["B"].tolist() == [1000, 1000, 1000]


@pytest.mark.parametrize("datasets", [1, 4, 500])
def test_unbeaten_entrants_get_finite_ratings_in_order(datasets):
    ratings = statistics.elo_ratings(as_grid(np.tile(np.arange(5.0), (datasets, 1))), "E")
    assert np.isfinite(ratings["elo"]).all()
    assert (ratings["elo"].diff().dropna() < 0).all()
    assert ratings["elo_low"].isna().all() == (datasets < statistics.MIN_DATASETS)


def test_mean_interval_is_students_over_datasets(errors):
    means = errors["A"].groupby("dataset").mean()
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert statistics.mean_interval(errors["A"]) == pytest.approx((means.mean(), *expected))


def test_one_dataset_gets_a_widened_interval_over_its_folds():
    scores = as_grid(np.random.default_rng(3).random((10, 1)), folds=10)["A"]
    low, high = stats.ttest_1samp(scores, 0).confidence_interval()
    estimate = statistics.mean_interval(scores)
    assert estimate.high - estimate.low == pytest.approx((high - low) * np.sqrt(1 + 10 / 9))
    assert np.isnan(statistics.mean_interval(scores[:1]).low)


def test_rank_test_agrees_with_scipy_and_autorank(errors):
    means = errors.groupby("dataset").mean().round(12)
    ranks = ranks_of(errors)
    test = statistics.rank_test(ranks)
    oracle = autorank(-means, force_mode="nonparametric")

    assert (ranks % 1 > 0).any(axis=None), "the sample should hold ties"
    assert test.p_value == pytest.approx(stats.friedmanchisquare(*means.T.to_numpy()).pvalue)
    assert test.critical_difference == pytest.approx(oracle.cd, abs=0.002)
    assert ranks.mean().to_dict() == pytest.approx(oracle.rankdf["meanrank"].to_dict())
    for first, second in itertools.combinations(ranks, 2):
        joined = any(first in group and second in group for group in test.groups)
        assert joined == (abs(ranks[first].mean() - ranks[second].mean()) <= oracle.cd)


def test_rank_test_finds_nothing_among_equals():
    test = statistics.rank_test(ranks_of(as_grid(np.zeros((6, 3)))))
    assert (test.p_value, test.groups) == (1, [["A", "B", "C"]])


def test_two_entrants_get_the_exact_sign_test():
    wins = [[0.1, 0.2]] * 5
    test = statistics.rank_test(ranks_of(as_grid(np.array([*wins, [0.1, 0.1]]))))
    assert (test.p_value, test.groups) == (2 / 2**5, [["A", "B"]])
    assert statistics.rank_test(ranks_of(as_grid(np.array(wins[:4])))) is None


def test_win_rates_weigh_datasets_equally_and_halve_ties():
    errors = as_grid(np.array([[1, 2], [1, 1], [2, 1], [9, 9]]), folds=2).iloc[:3]
    rates = statistics.win_rates(errors)
    assert (rates.loc["A", "B"], rates.loc["B", "A"]) == (0.375, 0.625)


def test_improvability_with_perfect_scores():
    errors = as_grid(np.array([[0.1, 0.4], [0.0, 0.0], [0.2, 0.0]]))
    assert statistics.improvability(errors).tolist() == pytest.approx([1 / 3, 0.75 / 3])


def test_pareto_front_keeps_equals_and_drops_the_dominated():
    costs = np.array([[1, 5], [1, 5], [2, 5], [3, 1], [4, 2]])
    assert statistics.pareto_front(costs).tolist() == [True, True, False, True, False]
