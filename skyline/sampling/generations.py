"""Rollouts that were sampled elsewhere, in any of the forms that people have them."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skyline.errors import SkylineError, some
from skyline.files.reader import read_records
from skyline.files.record import Record
from skyline.problems.problem import ProblemSet
from skyline.sampling.extraction import extract_code

log = logging.getLogger(__name__)

MAX_PROGRAM_CHARS = 2**20

_RUNNER_FILE = re.compile(r"(?:Scenario\.)?codegeneration_\d+_(\d+(?:\.\d+)?)(?:_\w+)?\.json")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}


@dataclass(frozen=True)
class Generation:
    question_id: str
    sample: int
    output: str | None
    code: str
    recorded: bool | None
    """The verdict in the official runner's `graded_list`."""
    record: Record


def describe_file(path: Path) -> tuple[str, float | None]:
    """A label and, for a file of the official runner, the temperature in its name."""
    name = path.name.removesuffix(".gz")
    if match := _RUNNER_FILE.fullmatch(name):
        return path.absolute().parent.name, float(match[1])
    return re.sub(r"\.(jsonl?|ndjson|csv|tsv|parquet)$", "", name, flags=re.IGNORECASE), None


def read_generations(
    path: Path, problems: ProblemSet, chat: bool, *, report: bool = True
) -> Iterator[Generation]:
    return generations_in(read_records(path), str(path), problems, chat, report=report)


def generations_in(
    records: Iterable[Record], source: str, problems: ProblemSet, chat: bool, *, report: bool = True
) -> Iterator[Generation]:
    """The rollouts of problems in the set, in order. All that is left out or odd is reported."""
    counts: Counter[str] = Counter()
    unknown: Counter[str] = Counter()
    nulls = []
    for record in records:
        question_id = record.name("question_id")
        for output, code, recorded in _entries(record):
            if question_id not in problems.by_id:
                unknown[question_id] += 1
                continue
            if output is None and code is None:
                nulls.append(record.place)
            code = extract_code(output or "", chat) if code is None else code
            if len(code) > MAX_PROGRAM_CHARS:
                raise record.error(
                    f"a program is over the limit of {MAX_PROGRAM_CHARS:,} characters"
                )
            yield Generation(question_id, counts[question_id], output, code, recorded, record)
            counts[question_id] += 1
    if not counts:
        found = f" for {problems.name}; its ids are {some(unknown)}" if unknown else ""
        raise SkylineError(f"{source} holds no rollouts{found}.")
    if report:
        _report(source, problems, counts, unknown, nulls)


def _entries(record: Record) -> list[tuple[str | None, str | None, bool | None]]:
    fields = record.fields
    if "code_list" in fields or "output_list" in fields:
        lists = [record.nested(key) for key in ("output_list", "code_list", "graded_list")]
        given = [column for column in lists if column is not None]
        if not all(isinstance(column, list) for column in given):
            raise record.error("output_list, code_list and graded_list must be lists")
        if len({len(column) for column in given}) > 1:
            raise record.error("output_list, code_list and graded_list differ in length")
        length = len(given[0]) if given else 0
        rows = zip(*(column or [None] * length for column in lists), strict=True)
        return [(_text(record, o), _text(record, c), _truth(record, g)) for o, c, g in rows]
    if "code" not in fields and "output" not in fields:
        raise record.error(f"no code, output or code_list (its fields are {some(fields, 12)})")
    output, code = _text(record, fields.get("output")), _text(record, fields.get("code"))
    # A table with both columns leaves a cell empty where a row has only the other.
    return [(output, None if output and not code else code, None)]


def _text(record: Record, value: Any) -> str | None:
    if value is not None and not isinstance(value, str):
        raise record.error(f"code and output must be text, not {type(value).__name__}")
    return value and _SURROGATE.sub("\ufffd", value)


def _truth(record: Record, value: object) -> bool | None:
    if value is not None and str(value).lower() not in _TRUTHS:
        raise record.error(f"graded_list must hold true and false, not {str(value)[:40]}")
    return _TRUTHS.get(str(value).lower())


def _report(
    source: str, problems: ProblemSet, counts: Counter[str], unknown: Counter[str], nulls: list[str]
) -> None:
    def warn(message: str) -> None:
        log.warning("%s: %s.", Path(source).name, message)

    if unknown:
        warn(
            f"{len(unknown):,} of its problems are not in the set, so their {unknown.total():,} "
            f"rollouts are left out: {some(unknown)}"
        )
    if absent := [p.question_id for p in problems if p.question_id not in counts]:
        warn(
            f"{len(absent):,} problems of the set have no rollouts and are left out: {some(absent)}"
        )
    if nulls:
        warn(f"{len(nulls):,} rollouts are null and count as holding no code: {some(nulls)}")
    if len(sizes := set(counts.values())) > 1:
        warn(
            f"problems have unequal numbers of rollouts ({min(sizes)} to {max(sizes)}), so the "
            "pooled figures weigh some more than others"
        )
