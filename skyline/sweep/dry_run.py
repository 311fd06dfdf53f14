"""What a sweep would do. It downloads nothing and loads no model."""

from collections.abc import Callable

from skyline.pipeline.plan import rollouts_per_problem
from skyline.pipeline.planning import make_plan
from skyline.pipeline.resolve import load_problems, needs_download, with_defaults
from skyline.problems.filters import Filters
from skyline.problems.releases import REVISION, release_size
from skyline.results.wording import temp_name
from skyline.settings.schema import Settings
from skyline.store.store import Store
from skyline.sweep.cells import by_sampling
from skyline.terminal import once_per_message, say, show_table


def show_dry_run(
    runs: list[Settings], has_gpu: Callable[[Settings], bool | None] = lambda _: None
) -> None:
    """`has_gpu` speaks of the machine that would sample; None means this one."""
    cells = by_sampling(runs)
    rows, remaining = [], []
    with once_per_message():
        for indices in cells:
            first = with_defaults(runs[indices[0]])
            wanted, stored = _wanted_and_stored(first, has_gpu(first))
            remaining.append(None if wanted is None else wanted - stored)
            counts = ("?" if n is None else f"{n:,}" for n in (wanted, stored, remaining[-1]))
            rows.append([first.model.label, temp_name(first.temp), len(indices), *counts])
    show_table("", ["model", "temp", "runs", "rollouts", "stored", "to sample"], rows)
    left = f"{sum(filter(None, remaining)):,} rollouts remain"
    if None in remaining:
        left = "what remains is known once the problems are downloaded (`skyline fetch`)"
    say(f"\nDry run: {len(cells)} cells in {len(runs)} runs; {left}.")


def _wanted_and_stored(settings: Settings, has_gpu: bool | None) -> tuple[int | None, int]:
    problems, model, n = settings.problems, settings.model, rollouts_per_problem(settings)
    if needs_download(problems):
        whole = problems.filters() == Filters() and problems.revision == REVISION
        known = whole and not settings.generations
        return (release_size(problems.name) * n if known else None), 0
    sampled = None if settings.generations else model.id
    if sampled and not Store(settings.store).recall_model(sampled, model.revision):
        return len(load_problems(problems)) * n, 0
    plan = make_plan(settings, has_gpu)
    wanted = len(plan.problems) * n if plan.given is None else len(plan.given)
    return wanted, wanted - sum(map(len, plan.missing().values()))
