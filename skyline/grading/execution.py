"""One sandboxed fork of a worker, watched against its limits."""

import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, Self

from skyline.grading import channel
from skyline.grading.channel import HEADER, Channel
from skyline.grading.rules import Rules
from skyline.grading.sandbox import scratch
from skyline.grading.sandbox.clock import TICK_S, Clock
from skyline.grading.sandbox.confine import Sandbox
from skyline.grading.verdict import TIMEOUT, GraderFault, error

OUTPUT_LIMIT = error("OutputLimit")

_MAX_THREADS = 512
_SETUP_LIMIT_S = 120
_GRACE_S = 1.0
"""How long a program that catches the alarm may go on."""


class Ended(Exception):
    """The process can say no more. Its argument is the outcome of the current test."""


class Execution:
    """Runs `body` in the fork. It must send READY before it runs any of the program.

    With `alarm`, the time limit first raises an exception in the program, as the official
    evaluator's does.
    """

    def __init__(
        self,
        body: Callable[[Channel], None],
        sandbox: Sandbox,
        rules: Rules,
        *,
        alarm: bool,
        stdio: tuple[int, int] | None = None,
    ) -> None:
        self._scratch, self._alarm = sandbox.scratch, alarm
        self._cap = rules.output_mb * 2**20
        self._status: int | None = None
        self._unread = bytearray()
        self._parent = os.getppid()
        theirs_in, self._outbound = os.pipe()
        self._inbound, theirs_out = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            _become_program(body, sandbox, (theirs_in, theirs_out), stdio)
        os.close(theirs_in)
        os.close(theirs_out)
        os.set_blocking(self._outbound, False)
        self._clock = Clock(self._pid)
        self._limit, self._alarmed = float(_SETUP_LIMIT_S), False

    def __enter__(self) -> Self:
        try:
            kind, text = self.receive()
        except Ended as ended:
            kind, text = b"", ended.args[0]
        except BaseException:
            self.__exit__()
            raise
        if kind != channel.READY:
            self.__exit__()
            raise GraderFault(f"could not start a sandboxed process ({text})")
        return self

    def __exit__(self, *_: object) -> None:
        if self._status is None:
            os.kill(self._pid, signal.SIGKILL)
        with suppress(OSError):  # Its own forks, where seccomp was not there to stop them.
            os.killpg(self._pid, signal.SIGKILL)
        if self._status is None:
            os.waitpid(self._pid, 0)
        os.close(self._inbound)
        os.close(self._outbound)
        scratch.empty(self._scratch)

    @property
    def exited(self) -> bool:
        return self._status is not None

    def allow(self, seconds: float) -> None:
        """Start a new time limit."""
        self._limit, self._alarmed = seconds, False
        self._clock.restart()

    def send(self, payload: bytes) -> None:
        view = memoryview(channel.frame(channel.DATA, payload))
        while view:
            try:
                view = view[os.write(self._outbound, view) :]
            except BlockingIOError:
                self._watch([], [self._outbound])
            except BrokenPipeError:
                raise Ended(self.exit_outcome()) from None

    def receive(self) -> tuple[bytes, str]:
        kind, length = HEADER.unpack(self._read(HEADER.size))
        if length > self._cap:
            raise Ended(OUTPUT_LIMIT)
        return kind, channel.decode(self._read(length))

    def wait(self) -> int:
        """The exit status, negative for a signal."""
        pause = 1e-4
        while self._status is None:
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            if pid:
                self._status = os.waitstatus_to_exitcode(status)
            else:
                time.sleep(pause)
                pause = min(2 * pause, TICK_S)
                self._enforce()
        if self._status == -signal.SIGKILL:
            raise GraderFault(
                "a program's process was killed from outside, most often for lack of memory: "
                "use fewer workers or a lower grader.memory_mb"
            )
        return self._status

    def exit_outcome(self) -> str:
        status = self.wait()
        if status < 0 and -status in set(signal.Signals):
            return error(signal.Signals(-status).name)
        return error("SystemExit")

    def _read(self, length: int) -> bytes:
        while len(self._unread) < length:
            if self._watch([self._inbound], []):
                chunk = os.read(self._inbound, 2**16)
                if not chunk:
                    raise Ended(self.exit_outcome())
                self._unread += chunk
        data = bytes(self._unread[:length])
        del self._unread[:length]
        return data

    def _watch(self, reading: list[int], writing: list[int]) -> bool:
        ready = any(select.select(reading, writing, [], TICK_S))
        self._enforce()
        return ready

    def _enforce(self) -> None:
        if not self._clock.due():
            return
        if os.getppid() != self._parent:
            raise SystemExit("the grader is gone")
        over = self._clock.tick() - self._limit
        if over >= (_GRACE_S if self._alarm else 0):
            raise Ended(TIMEOUT)
        if over >= 0 and not self._alarmed:
            self._alarmed = True
            os.kill(self._pid, signal.SIGALRM)
        if self._clock.threads > _MAX_THREADS:
            raise Ended(error("ThreadLimit"))
        if scratch.overfull(self._scratch, self._pid, self._cap):
            raise Ended(error("DiskLimit"))


def _become_program(
    body: Callable[[Channel], None],
    sandbox: Sandbox,
    pipes: tuple[int, int],
    stdio: tuple[int, int] | None,
) -> NoReturn:
    leave, link = os._exit, Channel(*pipes)
    try:
        os.dup2(1, 2)  # The worker's stdout is /dev/null.
        for target, source in enumerate(stdio or ()):
            os.dup2(source, target)
        sandbox.enter(keep=pipes)
        body(link)
    except BaseException as failure:
        link.send(channel.OUTCOME, error(type(failure).__name__))
    finally:
        leave(1)
