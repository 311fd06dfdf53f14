"""Tables and the report for a synthetic study of the published size.

python -m benchmarks.analysis [KEEP_IN_FOLDER]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.stats

from benchmarks.measure import skyline
from tests.support.synthetic import synthetic_table, write_synthetic_run

TEMPS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
MODELS = [f"Synthetic {family}{kind}" for family in "ABCDEF" for kind in ("", " Instruct")]
INTERVALS = 72 * 8 * 4 * 3


def scipy_seconds():
    """What the tables' intervals alone would take through scipy, from a timed sample of them."""
    started = time.perf_counter()
    for size in (713, 238, 238, 237) * 10:
        columns = np.random.default_rng(0).random((2, size))
        scipy.stats.bootstrap(
            columns,
            lambda a, b, axis: a.sum(axis) / b.sum(axis),
            paired=True,
            n_resamples=2000,
            method="percentile",
        )
    return (time.perf_counter() - started) * INTERVALS / 40


def main(folder):
    for seed, (model, temp) in enumerate((model, temp) for model in MODELS for temp in TEMPS):
        skill = (0.3 + 0.06 * MODELS.index(model)) * (1 - 0.3 * temp)
        table = synthetic_table(713, 100, skill, seed, text_length=300)
        write_synthetic_run(folder / "runs" / str(seed), model, temp, table)
    costs = [
        skyline(command, folder / "runs", "--out", folder / out, cache=folder, watch_memory=True)
        for command, out in (("tables", "tables"), ("report", "report.html"))
    ]
    total, baseline = sum(cost.seconds for cost in costs), scipy_seconds()
    print(
        f"tables {costs[0].seconds:.1f} s + report {costs[1].seconds:.1f} s = {total:.1f} s, "
        f"{max(cost.peak_mb for cost in costs):.0f} MB; {baseline / total:.1f}x as fast as scipy's "
        f"intervals alone; the page is {(folder / 'report.html').stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
