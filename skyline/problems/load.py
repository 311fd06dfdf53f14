"""From a release's name or a path to a ProblemSet."""

import logging
from dataclasses import replace
from pathlib import Path

from skyline.errors import SkylineError, some
from skyline.problems.filters import Filters
from skyline.problems.index import indexed_problems
from skyline.problems.problem import Problem, ProblemSet
from skyline.problems.releases import RELEASES, REVISION, release_files

log = logging.getLogger(__name__)

STARTER = "starter"
STARTER_FILE = Path(__file__).with_name("starter") / "problems.jsonl"
RELEASE_NAMES = "starter, release_v1 to release_v6, release_latest, vN or vA_vB"

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".gz")


def load_source(source: str | Path, filters: Filters | None = None) -> ProblemSet:
    """A path if there is one, else a release's name or "starter"."""
    if not Path(source).exists() and source in (STARTER, *RELEASES):
        return load_named(str(source), filters or Filters())
    return load_local(Path(source), filters or Filters())


def load_named(name: str, filters: Filters, revision: str = REVISION) -> ProblemSet:
    if name == STARTER:
        return _load(STARTER, [STARTER_FILE], filters)
    if name not in RELEASES:
        raise SkylineError(f"problems takes {RELEASE_NAMES}, not {name}.")
    files = release_files(name, revision)
    return replace(_load(name, files, filters), revision=files[0].parent.name)


def load_local(path: Path, filters: Filters, release: str | None = None) -> ProblemSet:
    """A folder gives all its files, unless it is a copy of the data set that holds `release`."""
    if not path.is_dir():
        return _load(path.name, [path], filters)
    name = path.resolve().name
    files = [path / file for file in RELEASES.get(release or "", [])]
    if files and all(file.exists() for file in files):
        return _load(f"{name}/{release}", files, filters)
    files = sorted(
        file
        for file in path.iterdir()
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")
    )
    if not files:
        raise SkylineError(f"{path} holds no problem files ({', '.join(_SUFFIXES)}).")
    return _load(f"{name}/", files, filters)


def _load(name: str, files: list[Path], filters: Filters) -> ProblemSet:
    found: dict[str, Problem] = {}
    repeated = []
    for file in files:
        for problem in indexed_problems(file):
            first = found.setdefault(problem.question_id, problem)
            if first is problem:
                continue
            if replace(problem, location=first.location) != first:
                raise SkylineError(f"{file}: two different problems have id {first.question_id}.")
            repeated.append(problem.question_id)
    if not found:
        raise SkylineError(f"{some(files)} holds no problems.")
    if repeated:
        log.warning("%s repeats problems, which count once: %s.", name, some(repeated))
    problems = ProblemSet(name, tuple(filters.apply(list(found.values()))), files=tuple(files))
    log.info("Problems from %s", problems.describe())
    return problems


def warn_of_public_only(problems: ProblemSet) -> None:
    if bare := sum(not problem.n_private for problem in problems):
        log.warning(
            '%d of %d problems have no private tests. For them "correct" only means that the '
            "public tests pass, which inflates the skyline.",
            bare,
            len(problems),
        )
