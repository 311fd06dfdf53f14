"""A worker: a single-threaded process that prepares programs, watches them and checks answers.

It starts with no site-packages and none of the user's environment, and answers one request at a
time from the grader.
"""

import marshal
import os
import pickle
import shutil
import site
import sys
import warnings
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from skyline.digest import digest
from skyline.errors import SkylineError
from skyline.grading.harness import namespace, official, process
from skyline.grading.harness.base import Job, Setup
from skyline.grading.pack import Suite
from skyline.grading.program import build, prepare
from skyline.grading.rules import Rules
from skyline.grading.sandbox.confine import Sandbox
from skyline.grading.sequence import Draft, run_fresh, run_suite
from skyline.grading.verdict import GraderFault
from skyline.grading.zygote import Zygote


class Workplace(NamedTuple):
    """What a worker is told when it starts."""

    rules: Rules
    root: str
    """The grader's temporary folder."""
    packs: str
    imports: str
    """A folder of links to the packages that programs may import."""
    versions: dict[str, str]
    readable: list[str]
    bpf: bytes | None


class _Server:
    def __init__(self, place: Workplace, seat: int) -> None:
        self._place = place
        scratch = os.path.join(place.root, f"scratch-{os.getpid()}")
        os.mkdir(scratch, 0o700)
        os.environ.update(HOME=scratch, TMPDIR=scratch)
        os.environ.pop("LD_LIBRARY_PATH", None)
        sys.path.append(place.imports)
        self._sandbox = Sandbox(place.rules, scratch, place.readable, place.bpf)
        harness = official if place.rules.harness == "official" else process
        self._zygote = Zygote(self._sandbox, partial(harness.prepare, place.rules), seat)

    def unenforced(self) -> list[str]:
        return self._sandbox.unenforced

    def load(self, suite: Suite, code: str) -> tuple[str, bool]:
        """Make this the current program. Returns its key, and whether it parses."""
        self._suite = suite
        self._program = prepare(code, self._place.rules.harness, suite.func_name is not None)
        used = {name: v for name, v in self._place.versions.items() if name in code}
        return digest(self._program.key, used), self._program.parses

    def run_suite(self) -> Draft:
        setup = self._setup()
        if isinstance(setup, str):
            return Draft([setup] * len(self._suite.public), 0, setup)
        return run_suite(setup, self._suite, self._place.packs)

    def run_fresh(self, index: int) -> str:
        setup = self._setup()
        return setup if isinstance(setup, str) else run_fresh(setup, self._suite, index)

    def _setup(self) -> Setup | str:
        code = build(self._program)
        if isinstance(code, str):
            return code
        program, name = self._program, self._suite.func_name
        job = Job(code, name, program.names_solution, namespace.early_imports(program.source))
        packed = marshal.dumps(tuple(job))
        return Setup(program.source, packed, name is not None, self._place.rules, self._zygote)


def main(inbound: int, outbound: int, seat: int) -> None:
    _look_like_plain_python()
    grader = os.getppid()
    # The lowest free numbers, where the zygote's closing of descriptors is sure to reach them.
    pipes = os.dup(inbound), os.dup(outbound)
    os.close(inbound)
    os.close(outbound)
    with open(pipes[0], "rb") as requests, open(pipes[1], "wb", buffering=0) as replies:
        place: Workplace = pickle.load(requests)
        try:
            server = _Server(place, seat)
            while True:
                method, arguments = pickle.load(requests)
                try:
                    reply: Any = getattr(server, method)(*arguments)
                except (GraderFault, SkylineError) as fault:
                    reply = fault
                replies.write(pickle.dumps(reply))
        except (EOFError, BrokenPipeError):
            grader = -1  # A grader that closes in good order kills its workers first.
        finally:
            if os.getppid() != grader:
                shutil.rmtree(place.root, ignore_errors=True)


def _look_like_plain_python() -> None:
    site.setquit()
    site.sethelper()
    site.setcopyright()
    sys.argv[:] = [""]
    sys.set_int_max_str_digits(namespace.INT_DIGITS)
    warnings.simplefilter("ignore")
    # When memory runs out, the kernel should pick a program, not the model's process.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
