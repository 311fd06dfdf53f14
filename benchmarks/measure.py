"""What the benchmarks share: the test data, and a command's time and memory."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.data import ROOT

DATA = Path(os.environ.get("SKYLINE_TEST_DATA", ROOT.parent / "shared")).absolute()


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    """Resident memory of the command and all its descendants, sampled."""


def skyline(*arguments, cache, watch_memory=False):
    """Run a `skyline` command from start to exit, with `cache` as its per-user cache."""
    environment = os.environ | {"SKYLINE_CACHE": str(cache), "WANDB_MODE": "disabled"}
    command = [sys.executable, "-m", "skyline", *map(str, arguments)]
    Path(cache).mkdir(exist_ok=True)
    log, peak, started = Path(cache, "log"), 0, time.perf_counter()
    with log.open("w") as sink:
        child = psutil.Popen(command, env=environment, stdout=sink, stderr=subprocess.STDOUT)
        while watch_memory and child.poll() is None:
            with suppress(psutil.Error):
                family = [child, *child.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.2)
        if child.wait():
            sys.exit(f"{' '.join(command)} failed:\n{log.read_text()}")
    return Cost(time.perf_counter() - started, peak / 1e6)
