"""Every potential and every k of a cell, from one run's table."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skyline.results.table import DEFECTS, floats, index_rollouts
from skyline.stats import budget
from skyline.stats.bootstrap import Estimate, Floats, means
from skyline.stats.counts import Counts

NO_ERROR, PUBLIC_TEST = "no_error", "public_test"

COLUMNS = [
    *("question_id", "difficulty", "correct", "no_error", "n_public", "n_public_failed"),
    *("defect", "output_tokens", "weight"),
]
"""What a Cell reads: none of the programs' text."""


class BudgetPoint(NamedTuple):
    draws: int
    tokens: float
    """Generated per problem, on average. NaN where token counts are unknown."""
    accuracy: Estimate
    pass_at_m: Estimate


class Cell:
    def __init__(self, table: pa.Table) -> None:
        self.rollouts = index_rollouts(table)
        self.own_weights = floats(table, "weight")
        self._no_error = floats(table, "no_error")
        n_public = floats(table, "n_public")
        self._failed = np.where(n_public > 0, floats(table, "n_public_failed"), np.nan)
        self._tokens = floats(table, "output_tokens")
        kinds = pc.index_in(table["defect"], value_set=pa.array(DEFECTS))
        self._defect = kinds.fill_null(len(DEFECTS)).to_numpy()
        self._shared: dict[object, tuple[float, list[Estimate]]] = {}
        self.max_k = int(n_public.max(initial=0))

    def standard_weights(
        self, max_k: int | None = None
    ) -> Iterator[tuple[str, int | None, Floats]]:
        """`NoError` and `PublicTest` at each k, worked out for all rollouts at once."""
        yield NO_ERROR, None, self.standard(None)
        for k in range((self.max_k if max_k is None else max_k) + 1):
            yield PUBLIC_TEST, k, self.standard(k)

    def standard(self, k: int | None) -> Floats:
        """The weights of `PublicTest(k)`, or of `NoError` for None."""
        if k is None:
            return self._no_error
        return np.where(np.isnan(self._failed), np.nan, self._failed <= k)

    def rejections(self, weights: Floats) -> dict[str, float]:
        """The share of all rollouts that is rejected with each defect. They sum to 1 − Z."""
        counted = ~np.isnan(weights)
        lost = np.bincount(self._defect[counted], 1 - weights[counted], len(DEFECTS) + 1)
        shares = lost / max(counted.sum(), 1)
        return dict(zip((*DEFECTS, "other"), shares.tolist(), strict=True))

    def budget_curve(
        self, weights: Floats, counts: Counts, draws: Sequence[int] | None = None
    ) -> list[BudgetPoint]:
        """Up to the fewest rollouts that any problem has. Empty for a soft potential.

        `counts` are those of `weights`.
        """
        if not len(counts) or not is_binary(weights):
            return []
        most = int(counts.n.min())
        sizes = range(1, most + 1) if draws is None else sorted({min(m, most) for m in draws})
        accuracy = means(np.array([budget.rejection_accuracy(counts, m) for m in sizes]))
        tokens, passes = self._before_any_potential(counts, sizes)
        points = zip(sizes, accuracy, passes, strict=True)
        return [BudgetPoint(m, m * tokens, ours, bound) for m, ours, bound in points]

    def _before_any_potential(
        self, counts: Counts, sizes: Sequence[int]
    ) -> tuple[float, list[Estimate]]:
        """Tokens per draw and pass@m. Potentials that count the same problems share them."""
        key = counts.ids.tobytes(), tuple(sizes)
        if key not in self._shared:
            totals = self.rollouts.total(self._tokens)[np.isin(self.rollouts.ids, counts.ids)]
            passes = means(np.array([budget.pass_at(counts, m) for m in sizes]))
            self._shared[key] = float((totals / counts.n).mean()), passes
        return self._shared[key]


def is_binary(weights: Floats) -> bool:
    return not ((weights > 0) & (weights < 1)).any()
