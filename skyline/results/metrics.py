"""The content of metrics.json."""

import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from skyline.results.cell import BudgetPoint, Cell
from skyline.results.table import floats, is_blank
from skyline.stats.bootstrap import Estimate
from skyline.stats.counts import ALL, Counts
from skyline.stats.estimates import per_problem, pooled


def run_metrics(table: pa.Table, cell: Cell) -> dict[str, Any]:
    counts = cell.rollouts.count(cell.own_weights)
    groups = {name: group_metrics(group) for name, group in counts.groups()}
    known = table["finish_reason"].drop_null()
    rejected = (floats(table, "correct") == 1) & (cell.own_weights < 1)
    return groups.pop(ALL) | {
        "n_problems_left_out": len(cell.rollouts.ids) - len(counts),
        "n_correct_rejected": int(rejected.sum()),
        "share_cut_off": pc.mean(pc.equal(known, "length")).as_py(),
        "share_no_code": pc.mean(is_blank(table["code"])).as_py(),
        "by_difficulty": groups,
        "budget": [budget_row(point) for point in cell.budget_curve(cell.own_weights, counts)],
    }


def group_metrics(counts: Counts) -> dict[str, Any]:
    headline = pooled(counts)
    valid = float(counts.valid.sum())
    return {
        **flatten(headline),
        "n_problems": len(counts),
        "n_rollouts": int(counts.n.sum()),
        "n_valid": int(valid) if valid.is_integer() else valid,
        "n_correct": int(counts.correct.sum()),
        "n_unresolved": int((counts.valid == 0).sum()),
        "skyline_undefined_resamples": headline["skyline"].undefined_resamples,
        "collapsed_intervals": [name for name, found in headline.items() if found.collapsed],
        **flatten(per_problem(counts)),
    }


def budget_row(point: BudgetPoint) -> dict[str, Any]:
    curves = flatten({"accuracy": point.accuracy, "pass_at_m": point.pass_at_m})
    return {"m": point.draws, "tokens": nullable(point.tokens), **curves}


def flatten(estimates: dict[str, Estimate]) -> dict[str, float | None]:
    return {
        name + suffix: nullable(number)
        for name, found in estimates.items()
        for suffix, number in (("", found.value), ("_lo", found.lo), ("_hi", found.hi))
    }


def unflatten(metrics: dict[str, Any], name: str) -> Estimate:
    numbers = (metrics.get(name + suffix) for suffix in ("", "_lo", "_hi"))
    value, lo, hi = (math.nan if number is None else number for number in numbers)
    return Estimate(value, lo, hi)


def nullable(number: float) -> float | None:
    return None if math.isnan(number) else float(number)
