"""What a run needs, and how much of it the store has."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skyline.digest import digest
from skyline.errors import SkylineError, some
from skyline.files.lock import locked
from skyline.pipeline.resolve import load_problems, pin_model, runnable_backend, with_defaults
from skyline.problems.problem import ProblemSet
from skyline.results.table import generations_table
from skyline.sampling.backends.transformers import DEFAULT_BATCH
from skyline.sampling.generations import read_generations
from skyline.sampling.models import is_local
from skyline.sampling.official import find_package, official_prompts
from skyline.sampling.prompts import Prompt, default_prompt
from skyline.settings.schema import BackendSettings, Settings
from skyline.store.store import Store, StoredCell

log = logging.getLogger(__name__)

_MAX_SLICES = 2000

# Engine arguments that change speed or memory but not the distribution. A user who lowers one after
# running out of memory keeps what was sampled.
_ENGINE_TUNING = {
    *("max_num_seqs", "max_num_batched_tokens", "gpu_memory_utilization", "enforce_eager"),
    *("tensor_parallel_size", "distributed_executor_backend", "disable_custom_all_reduce"),
    *("cpu_offload_gb", "enable_prefix_caching", "enable_chunked_prefill", "disable_log_stats"),
    *("kv_cache_memory_bytes", "num_gpu_blocks_override", "block_size"),
}


class CellBusy(Exception):
    """Another process is working on the cell, and this one must not wait for it."""


@dataclass(frozen=True)
class Plan:
    settings: Settings
    """With nothing left open."""
    problems: ProblemSet
    store: Store
    cell: StoredCell
    prompts: dict[str, Prompt]
    given: pa.Table | None = None
    """Rollouts from a file, in place of sampling."""
    recorded: list[bool] | None = None
    """That file's own verdicts, for verdicts=recorded."""
    _whole: list[pa.Table] = field(default_factory=list, init=False, repr=False)

    @property
    def n(self) -> int:
        return rollouts_per_problem(self.settings)

    def missing(self) -> dict[str, list[int]]:
        """The samples that are not stored, by problem."""
        if self.given is not None:
            return {}
        rows = self._locate(self.cell.rollouts.read(["question_id", "sample", "prompt"]))
        absent = zip(self.prompts, rows < 0, strict=True)
        return {name: np.flatnonzero(gaps).tolist() for name, gaps in absent if gaps.any()}

    def rollouts(self) -> pa.Table | None:
        """In order of problem and sample. None if any is missing."""
        if self.given is None and not self._whole and (table := self._read()) is not None:
            self._whole.append(table)
        return self._whole[0] if self._whole else self.given

    def _read(self) -> pa.Table | None:
        stored = self.cell.rollouts.read()
        rows = self._locate(stored).ravel()
        if (rows < 0).any():
            return None
        # Slices, where a `take` would copy all the text.
        stretches = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        if len(stretches) > _MAX_SLICES:
            return stored.take(rows)
        return pa.concat_tables([stored.slice(part[0], len(part)) for part in stretches])

    def _locate(self, stored: pa.Table) -> NDArray[np.int64]:
        """By problem and sample, the stored row or -1. Of two copies, all readers take the same."""
        wanted = pa.array([f"{name} {prompt.digest}" for name, prompt in self.prompts.items()])
        keys = pc.binary_join_element_wise(stored["question_id"], stored["prompt"], " ")
        problem = pc.index_in(keys, wanted).fill_null(-1).to_numpy()
        sample = stored["sample"].to_numpy()
        ours = np.flatnonzero((problem >= 0) & (sample < self.n))
        rows = np.full((len(wanted), self.n), -1)
        np.maximum.at(rows, (problem[ours], sample[ours]), ours)
        return rows

    @contextmanager
    def exclusive(self, wait: bool) -> Iterator[None]:
        with locked(self.cell.lock, wait=False) as held:
            if held:
                yield
                return
        if not wait:
            raise CellBusy
        log.info("Another process is working on this cell. Waiting for it.")
        with locked(self.cell.lock):
            yield


def rollouts_per_problem(settings: Settings) -> int:
    return 1 if settings.temp == 0 else settings.n


def make_plan(given: Settings, has_gpu: bool | None = None) -> Plan:
    """Quick checks come first, so that a gated model is found before gigabytes are downloaded."""
    settings = with_defaults(given)
    store = Store(settings.store)
    if settings.generations:
        return _plan_file(settings, store, Path(settings.generations))
    if settings.prompt.name == "official":
        find_package(settings.prompt.path)
    pin_model(settings.model, store)
    problems = _problems(settings)
    if blank := [p.question_id for p in problems if not p.statement.strip()]:
        raise SkylineError(f"Cannot sample problems with no question_content: {some(blank)}.")
    model, prompt = settings.model, settings.prompt
    if prompt.name == "official":
        made = official_prompts(
            problems.problems, bool(model.chat), model.official_style, prompt.path
        )
    else:
        made = [default_prompt(problem, bool(model.chat), prompt.code_only) for problem in problems]
    prompts = dict(zip(problems.by_id, made, strict=True))

    def on(backend: str) -> Plan:
        chosen = replace(settings, backend=replace(settings.backend, name=backend))
        return Plan(chosen, problems, store, store.cell(_identity(chosen)), prompts)

    if settings.backend.name != "auto":
        return on(settings.backend.name)
    # A cell that a GPU node sampled is found again from a machine that could not run vLLM.
    here = on(runnable_backend(has_gpu))
    other = on("transformers" if here.settings.backend.name == "vllm" else "vllm")
    elsewhere = other.cell.folder.exists() and other.rollouts() is not None and here.missing()
    return other if elsewhere else here


def backend_options(backend: BackendSettings) -> dict[str, Any]:
    """Those that can change a sample."""
    if backend.name == "vllm":
        return {key: value for key, value in backend.engine.items() if key not in _ENGINE_TUNING}
    if backend.name == "server":
        return {"served_name": backend.served_name}
    return {"batch_size": backend.batch_size or DEFAULT_BATCH}


def _identity(settings: Settings) -> dict[str, Any]:
    model, backend = settings.model, settings.backend
    return {
        # A folder is known by its content, wherever it is moved.
        "model": model.revision if is_local(model.id or "") else model.id,
        "revision": model.revision,
        "context": model.context,
        "temp": settings.temp,
        "seed": settings.seed,
        "max_tokens": settings.max_tokens,
        "prompt": settings.prompt.name,
        "backend": {
            "name": backend.name,
            "dtype": backend.dtype,
            "options": backend_options(backend),
        },
    }


def _problems(settings: Settings) -> ProblemSet:
    problems = load_problems(settings.problems)
    settings.problems.revision = problems.revision or settings.problems.revision
    if settings.verdicts != "recorded":
        warn_of_public_only(problems)
    return problems


def warn_of_public_only(problems: ProblemSet) -> None:
    if bare := sum(not problem.n_private for problem in problems):
        log.warning(
            '%d of %d problems have no private tests. For them "correct" only means that the '
            "public tests pass, which inflates the skyline.",
            bare,
            len(problems),
        )


def _plan_file(settings: Settings, store: Store, path: Path) -> Plan:
    if not path.is_file():
        raise SkylineError(f"generations takes a file, and {path} is not one.")
    if settings.extraction is None:
        if settings.model.id and settings.model.chat is None:
            pin_model(settings.model, store)
        settings.extraction = "base" if settings.model.chat is False else "chat"
    problems = _problems(settings)
    generations = list(read_generations(path, problems, settings.extraction == "chat"))
    recorded = None
    if settings.verdicts == "recorded":
        if bare := next((g for g in generations if g.recorded is None), None):
            raise bare.record.error("no graded_list, which verdicts=recorded needs")
        recorded = [bool(generation.recorded) for generation in generations]
    problems = problems.only({generation.question_id for generation in generations})
    content = digest([(g.question_id, g.code) for g in generations], recorded)
    cell = store.cell({"generations": content})
    return Plan(settings, problems, store, cell, {}, generations_table(generations), recorded)
