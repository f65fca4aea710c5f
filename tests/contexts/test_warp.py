import numpy as np
import pytest
from scipy import stats

from tabpfn_ext.contexts.warp import Warp

NORMAL = np.random.default_rng(0).normal(size=2_000)
LONG_TAILED = {
    "right": np.exp(2 * NORMAL),
    "left": 100 - np.exp(2 * NORMAL),
    "both": np.sinh(3 * NORMAL),
}


@pytest.mark.parametrize(
    "targets", [NORMAL, stats.norm.cdf(NORMAL), NORMAL.round(), np.ones(9), np.ones(1)]
)
def test_ordinary_targets_stay_as_they_are(targets):
    assert Warp.of(targets) == Warp()


@pytest.mark.parametrize("tail", LONG_TAILED)
def test_long_tails_become_nearly_normal_and_come_back(tail):
    targets = LONG_TAILED[tail]
    warp = Warp.of(targets)
    warped = warp.apply(targets)
    assert np.corrcoef(np.sort(warped), np.sort(NORMAL))[0, 1] > 0.97
    np.testing.assert_allclose(warp.undo(warped), targets, rtol=1e-9, atol=1e-12)


def test_a_far_bucket_maps_a_little_beyond_the_largest_target():
    targets = LONG_TAILED["right"]
    farthest = Warp.of(targets).undo(np.array(1e4))
    assert targets.max() < farthest < 2.1 * targets.max()
