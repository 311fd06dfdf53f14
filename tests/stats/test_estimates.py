import math

import numpy as np
import pytest
import scipy.stats

from skyline.stats.estimates import per_problem, pooled
from tests.support.counts import counts_of


def test_a_case_worked_out_in_advance():
    counts = counts_of([10, 10, 10], [8, 2, 0], [2, 2, 0])
    values = {name: found.value for name, found in (pooled(counts) | per_problem(counts)).items()}
    assert values == pytest.approx(
        {
            "z": 10 / 30,
            "skyline": 4 / 10,
            "pass_at_1": 4 / 30,
            "problem_z": (0.8 + 0.2 + 0) / 3,
            "problem_skyline": (0.25 + 1) / 2,
            "problem_skyline_floor": (0.25 + 1 + 0) / 3,
            "problem_skyline_ceiling": (0.25 + 1 + 1) / 3,
            "unresolved_share": 1 / 3,
        }
    )


def test_with_no_valid_rollout_the_skyline_is_undefined():
    found = pooled(counts_of([5, 5], [0, 0], [0, 0]))
    assert math.isnan(found["skyline"].value) and math.isnan(found["skyline"].hi)
    assert (found["z"].value, found["z"].collapsed, found["skyline"].collapsed) == (0, True, False)


def test_resamples_with_no_skyline_are_counted_and_left_out():
    found = pooled(counts_of([4, 4], [2, 0], [1, 0]))["skyline"]
    assert found.undefined_resamples == pytest.approx(2000 / 4, abs=60)
    assert (found.lo, found.hi, found.collapsed) == (0.5, 0.5, True)


def test_a_difficulty_resamples_only_its_own_problems():
    groups = dict(counts_of([4] * 4, [4, 1, 4, 2], [0] * 4, ["hard", "easy"] * 2).groups())
    assert list(groups) == ["all", "easy", "hard"]
    easy = pooled(groups["easy"])["z"]
    assert (easy.lo, easy.value, easy.hi) == (1 / 4, 3 / 8, 2 / 4)


def simulate(random, problems, n):
    """Z(x) ~ Beta(1, 2) and skyline(x) = Z(x): so Z = 1/3, pass@1 = E[Z²] = 1/6, skyline = 1/2."""
    z = random.beta(1, 2, problems)
    valid = random.binomial(n, z)
    return counts_of([n] * problems, valid, random.binomial(valid, z))


def test_intervals_equal_scipys():
    counts = simulate(np.random.default_rng(1), 60, 20)
    theirs = scipy.stats.bootstrap(
        (counts.correct, counts.valid),
        lambda correct, valid, axis: correct.sum(axis) / valid.sum(axis),
        paired=True,
        n_resamples=2000,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    ours = pooled(counts)["skyline"]
    assert (ours.lo, ours.hi) == pytest.approx(tuple(theirs.confidence_interval), abs=1e-12)


def test_intervals_cover_the_truth_95_times_in_100():
    random = np.random.default_rng(2)
    trials = [pooled(simulate(random, 300, 20)) for _ in range(1000)]
    for name, truth in {"z": 1 / 3, "skyline": 1 / 2, "pass_at_1": 1 / 6}.items():
        assert 0.93 <= np.mean([t[name].lo <= truth <= t[name].hi for t in trials]) <= 0.97
