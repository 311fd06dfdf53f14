"""What m draws per problem buy."""

import numpy as np

from skyline.stats.bootstrap import Floats
from skyline.stats.counts import Counts


def any_among(n: Floats, marked: Floats, m: int) -> Floats:
    """1 − C(n − marked, m) / C(n, m): m of n rollouts hold a marked one. NaN where m > n."""
    # The ratio is Π (n − marked − i) / (n − i) over i < m, taken from a table of log-factorials.
    total, rest = n.astype(int), (n - marked).astype(int)
    logs = np.cumsum(np.log(np.maximum(np.arange(total.max() + 1), 1)))
    ways = [logs[size] - logs[np.maximum(size - m, 0)] for size in (rest, total)]
    none = np.where(m <= rest, np.exp(ways[0] - ways[1]), 0)
    return np.where(m <= n, 1 - none, np.nan)


def rejection_accuracy(counts: Counts, m: int) -> Floats:
    """Per problem: draw m, submit a valid one at random, fail if there is none.

    (c / v) · [1 − C(n − v, m) / C(n, m)], and 0 when v = 0. It needs a 0/1 potential.
    """
    return np.nan_to_num(counts.skyline) * any_among(counts.n, counts.valid, m)


def pass_at(counts: Counts, m: int) -> Floats:
    return any_among(counts.n, counts.correct, m)


def importance_curve(weights: Floats, correct: Floats) -> Floats:
    """One problem's E[Σ φ·correct / Σ φ] over subsets of m rollouts, for m from 1 to n.

    1/S is the integral of exp(−tS) over t > 0, which turns the sum over subsets into a coefficient
    of a polynomial. With u = exp(−tφ), the sum of (Σ φ·correct) · Π u over the subsets of size m
    is built up one rollout at a time. The integral is a trapezoid rule in log t, exact to about
    1e-9. A subset whose weights are all zero scores 0.
    """
    n = len(weights)
    if not (weights * correct).any():
        return np.zeros(n)
    weights = weights / weights.max()
    least = max(weights[weights > 0].min(), 1e-300)
    step = 0.4
    t = np.exp(np.arange(np.log(1e-10 / n), np.log(40 / least), step))
    # Means, not sums, over the subsets of each size, which keeps the numbers in range.
    product, scored = np.zeros((2, n + 1, len(t)))
    product[0] = 1
    sizes = np.arange(1, n + 1)[:, None]
    for seen, (phi, right) in enumerate(zip(weights, correct, strict=True), 1):
        u, holds = np.exp(-t * phi), np.minimum(sizes / seen, 1)
        scored[1:] = (1 - holds) * scored[1:] + holds * u * (
            scored[:-1] + phi * right * product[:-1]
        )
        product[1:] = (1 - holds) * product[1:] + holds * u * product[:-1]
    return np.asarray(scored[1:] @ t * step)
