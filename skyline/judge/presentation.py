"""A judgement for people: its tables and its plot."""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from skyline.report.figures import tidy
from skyline.report.styles import COLOURS
from skyline.report.tables import Table
from skyline.results.metrics import unflatten
from skyline.results.wording import interval, number

_ROWS = {
    "accuracy": "accuracy",
    "reference_accuracy": "the reference at this budget",
    "gap": "gap",
    "problem_skyline": "per-problem skyline",
    "skyline_distance": "accuracy − that, where resolved",
    "invalid_weight": "weight on invalid programs",
    "ess": "effective sample size",
    "log_z_error": "log_z − log Z",
    "log_z_abs_error": "its absolute value",
}
_SIGNED = ("gap", "skyline_distance", "log_z_error")


def judgement_tables(judgement: dict[str, Any]) -> Iterator[Table]:
    groups = {"all": judgement, **judgement["by_difficulty"]}
    rows = [
        [name, *(interval(unflatten(group, key), key in _SIGNED) for group in groups.values())]
        for key, name in _ROWS.items()
        if judgement["n_log_z"] or not key.startswith("log_z")
    ]
    for key, name in (("n_problems", "problems"), ("n_unresolved", "unresolved in the reference")):
        rows.append([name, *(str(group[key]) for group in groups.values())])
    yield Table("The method and the reference", ["", *groups], rows, 1)
    if worst := judgement["worst_problems"]:
        keys = ("accuracy", "reference_accuracy", "gap")
        rows = [
            [row["question_id"], *(number(row[key], key == "gap") for key in keys)] for row in worst
        ]
        yield Table(
            "Where the method loses most", ["problem", "method", "reference", "gap"], rows, 1
        )


def judgement_figure(judgement: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    m, accuracy, lo, hi, passes = (
        [point[key] for point in judgement["curve"]]
        for key in ("m", "accuracy", "accuracy_lo", "accuracy_hi", "pass_at_m")
    )
    axes.fill_between(m, lo, hi, color=COLOURS[0], alpha=0.15, lw=0)
    axes.plot(
        m, accuracy, ".-", color=COLOURS[0], label=f"{judgement['reference_sampler']} sampling"
    )
    axes.plot(m, passes, ":", color=COLOURS[6], label="pass@m")
    ours = unflatten(judgement, "accuracy")
    axes.vlines(judgement["budget"], ours.lo, ours.hi, color=COLOURS[3])
    axes.plot(judgement["budget"], ours.value, "D", color=COLOURS[3], label="the method")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    tidy(axes, "draws per problem, m", "accuracy")
    axes.legend(frameon=False, loc="lower right")
    return figure
