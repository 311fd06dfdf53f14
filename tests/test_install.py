import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.data import ROOT, metrics, write_rows

pytestmark = pytest.mark.slow


def call(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_wheel_does_the_main_job_in_an_empty_environment():
    uv = [sys.executable, "-m", "uv"]
    call(*uv, "build", "--wheel", "--out-dir", "dist", ROOT)
    call(
        *uv,
        "export",
        "--project",
        ROOT,
        "--frozen",
        "--no-dev",
        "--no-emit-project",
        "-o",
        "pins.txt",
    )
    call(*uv, "venv", "--python", sys.executable, "env")
    call(*uv, "pip", "install", "--python", "env", "-c", "pins.txt", *Path("dist").glob("*.whl"))
    assert not list(Path("env").glob("lib/*/site-packages/torch"))

    codes = ("print(2 * int(input()))", "print(0)")
    write_rows("g.jsonl", [{"question_id": "double_it", "code": code} for code in codes])
    skyline, overrides = "env/bin/skyline", ["problems=starter", "generations=g.jsonl"]
    call(skyline, "run", *overrides, "wandb.mode=offline", "hydra.run.dir=outputs/one")
    call(
        skyline,
        "run",
        "-m",
        *overrides,
        "k=0,3",
        "hydra/launcher=local",
        "hydra.sweep.dir=outputs/two",
    )
    assert [metrics(f"outputs/{name}")["z"] for name in ("one", "two/0", "two/1")] == [0.5, 0.5, 1]
    call(skyline, "report", "outputs", "--out", "report.html", "--published")
    assert Path("report.html").stat().st_size > 10**6
    assert "needs the [transformers] extra" in call(skyline, "doctor")
