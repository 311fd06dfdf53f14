"""95% percentile intervals from resampling problems.

Every statistic here is a function of sums over problems. A resample's sums are its multiplicities
times the per-problem values, so all resamples are one matrix product.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RESAMPLES = 2000
SEED = 0
"""Fixed, so that a run and every later table of it show the same interval."""


@dataclass(frozen=True)
class Estimate:
    """NaN stands for undefined."""

    value: float
    lo: float
    hi: float
    undefined_resamples: int = 0
    """They are left out of the interval."""

    @property
    def collapsed(self) -> bool:
        """All resamples agree, so the interval says nothing of the uncertainty."""
        return self.hi - self.lo < 1e-12


@lru_cache(maxsize=8)
def multiplicities(n_problems: int) -> Floats:
    """How often each resample (a row) draws each problem."""
    draws = np.random.default_rng(SEED).integers(0, n_problems, (RESAMPLES, n_problems))
    return np.array([np.bincount(row, minlength=n_problems) for row in draws], dtype=float)


def bootstrap(statistic: Callable[..., Floats], *columns: Floats) -> Estimate:
    """`statistic` gets each column's sums, as one array per column."""
    if not len(columns[0]):
        return Estimate(np.nan, np.nan, np.nan, RESAMPLES)
    values = np.array(columns, dtype=float)
    with np.errstate(invalid="ignore", divide="ignore"):
        value = statistic(*values.sum(axis=1, keepdims=True))[0]
        resampled = statistic(*(values @ multiplicities(values.shape[1]).T))
    defined = resampled[np.isfinite(resampled)]
    lo, hi = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
    return Estimate(float(value), float(lo), float(hi), RESAMPLES - len(defined))


def ratio(numerators: Floats, denominators: Floats) -> Estimate:
    return bootstrap(np.divide, numerators, denominators)


def mean(values: Floats) -> Estimate:
    """Over the problems at which the value is not NaN."""
    return ratio(np.nan_to_num(values), (~np.isnan(values)).astype(float))


def means(rows: Floats) -> list[Estimate]:
    """`mean` for each row of a matrix that holds no NaN, such as the points of a curve."""
    n_problems = rows.shape[1]
    resampled = rows @ multiplicities(n_problems).T / n_problems
    bounds = np.percentile(resampled, [2.5, 97.5], axis=1)
    points = zip(rows.mean(axis=1).tolist(), *bounds.tolist(), strict=True)
    return [Estimate(value, lo, hi) for value, lo, hi in points]
