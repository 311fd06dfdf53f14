import json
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


UV = [sys.executable, "-m", "uv"]
SKYLINE = "env/bin/skyline"


def install(requirement):
    """Into an empty environment, with the locked versions. Returns the overrides of a tiny run."""
    export = ["export", "--project", ROOT, "--frozen", "--no-dev", "--no-emit-project"]
    call(*UV, *export, "-o", "pins.txt")
    call(*UV, "venv", "--python", sys.executable, "env")
    call(*UV, "pip", "install", "--python", "env", "-c", "pins.txt", requirement)
    assert not list(Path("env").glob("lib/*/site-packages/torch"))
    codes = ("print(2 * int(input()))", "print(0)")
    write_rows("g.jsonl", [{"question_id": "double_it", "code": code} for code in codes])
    return ["problems=starter", "generations=g.jsonl"]


def test_the_wheel_does_the_main_job_in_an_empty_environment():
    call(*UV, "build", "--wheel", "--out-dir", "dist", ROOT)
    overrides = install(next(Path("dist").glob("*.whl")))
    call(SKYLINE, "run", *overrides, "wandb.mode=offline", "hydra.run.dir=outputs/one")
    sweep = ["-m", "hydra/launcher=local", "hydra.sweep.dir=outputs/two"]
    call(SKYLINE, "run", *sweep, *overrides, "k=0,3")
    assert [metrics(f"outputs/{name}")["z"] for name in ("one", "two/0", "two/1")] == [0.5, 0.5, 1]
    call(SKYLINE, "report", "outputs", "--out", "report.html", "--published")
    assert Path("report.html").stat().st_size > 10**6
    assert "needs the [transformers] extra" in call(SKYLINE, "doctor")

    Path("mine/model").mkdir(parents=True)
    Path("mine/model/tuned.yaml").write_text("id: me/tuned\nlabel: Tuned\n")
    models = ["--config-dir", "mine", "-m", "model=tuned,qwen7b", "problems=starter"]
    listing = call(SKYLINE, "run", *models, "dry_run=true")
    assert "Tuned" in listing and "Qwen2.5-Coder 7B" in listing


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_an_install_from_a_git_url_runs_and_records_its_commit():
    call("git", "clone", "--quiet", "--no-checkout", ROOT, "origin")
    commit = call("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    overrides = install(f"lcb-skyline @ git+{Path('origin').absolute().as_uri()}@{commit}")
    call(SKYLINE, "run", *overrides, "hydra.run.dir=run")
    recorded = json.loads(Path("run/run.json").read_text())["environment"]
    assert (metrics("run")["z"], recorded["commit"], recorded["dirty"]) == (0.5, commit, False)
