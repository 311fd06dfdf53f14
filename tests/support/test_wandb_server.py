"""The real W&B client, in processes of its own, against the stand-in server."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

from tests.support.wandb_server import WandbServer

pytestmark = pytest.mark.slow

PRELUDE = """
import json
from pathlib import Path
import wandb

def start(run_id, **options):
    settings = wandb.Settings(x_disable_machine_info=True, console="off")
    return wandb.init(project="study", id=run_id, settings=settings, **options)

def log_text(run, text):
    Path("cell.txt").write_text(text)
    artifact = wandb.Artifact("cell", type="outcomes", metadata={"text": text})
    artifact.add_file("cell.txt")
    return run.log_artifact(artifact)

def error_of(action):
    try:
        action()
    except Exception as error:
        return str(error)
"""


@pytest.fixture
def server():
    with WandbServer(page_size=2) as server:
        yield server


@pytest.fixture
def client(server, tmp_path):
    """Runs a script as a logged-in user, and returns the value that it names `result`."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
    env |= server.env
    env |= {f"WANDB_{kind}_DIR": str(tmp_path / kind) for kind in ("CACHE", "CONFIG", "DATA")}
    env["WANDB_DIR"] = str(tmp_path)

    def run(script):
        code = f"{PRELUDE}\nresult = None\n{textwrap.dedent(script)}\nprint(json.dumps(result))"
        command = [sys.executable, "-c", code]
        done = subprocess.run(
            command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, (done.stderr, server.unknown)
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_what_runs_log_is_read_back_in_pages(server, client):
    server.fail_next("blob_get")
    result = client("""
        from concurrent.futures import ThreadPoolExecutor

        options = dict(resume="allow", group="g", job_type="cell", tags=["x"])
        with start("a", name="first", config={"model": {"size": 1}}, **options) as run:
            names = [log_text(run, text).wait().name for text in ("0", "1", "2", "2")]
            run.summary.update({"z": 0.5})
        with start("a", **options) as run:
            resumed = [run.resumed, wandb.Api().run("team/study/a").state]
            run.summary.update({"skyline": 0.75})
        run = start("b", entity="team", **options)
        names.append(log_text(run, "2").wait().name)
        run.finish(exit_code=1)
        start("c", **options).finish()
        start("d", group="g", tags=["y"]).finish()

        api = wandb.Api()
        filters = {"$and": [{"group": "g"}, {"tags": {"$in": ["x"]}}]}
        runs = list(api.runs("team/study", filters=filters, order="-created_at"))
        first = runs[-1]
        artifacts = list(first.logged_artifacts())
        with ThreadPoolExecutor(3) as pool:
            roots = list(pool.map(lambda a: a.download(a.version, skip_cache=True), artifacts))
        result = {
            "entity": api.default_entity,
            "names": names,
            "resumed": resumed,
            "states": [[run.id, run.state] for run in runs],
            "first": [first.name, first.config, first.summary["z"], first.summary["skyline"]],
            "metadata": [artifact.metadata["text"] for artifact in artifacts],
            "texts": [Path(root, "cell.txt").read_text() for root in roots],
            "no project": error_of(lambda: list(api.runs("team/other"))),
            "no run": error_of(lambda: api.run("team/study/other")),
        }
    """)
    assert "Could not find project" in result.pop("no project")
    assert "Could not find run" in result.pop("no run")
    assert result == {
        "entity": "team",
        "names": ["cell:v0", "cell:v1", "cell:v2", "cell:v2", "cell:v2"],
        "resumed": [True, "running"],
        "states": [["c", "finished"], ["b", "failed"], ["a", "finished"]],
        "first": ["first", {"model": {"size": 1}}, 0.5, 0.75],
        "metadata": ["0", "1", "2"],
        "texts": ["0", "1", "2"],
    }
    assert server.runs["b"].artifacts == []
    assert server.requests.count("RunOutputArtifacts") == 2
    assert server.unknown == []


def test_tables_charts_and_saved_views_are_stored(server, client):
    result = client("""
        import wandb_workspaces.reports.v2 as wr
        import wandb_workspaces.workspaces as ws
        from wandb_workspaces.workspaces.internal import execute_graphql

        api = wandb.Api()
        create = lambda: api.create_custom_chart("team", "sky", "Sky", "vega2", "private", {"a": 1})
        chart = create()
        with start("a") as run:
            table = lambda: wandb.Table(columns=["x", "y"], data=[[0, 1], [1, 2]])
            run.log({"cells": table(), "line": wandb.plot.line(table(), "x", "y")})
            run.log({"sky": wandb.plot_table(chart, table(), {"x": "x"})})
        saved = ws.Workspace(entity="team", project="study", name="Skyline").save()
        query = '''query Views($p: String) { project(name: $p, entityName: "team") {
            allViews(viewType: "project-view") { edges { node { displayName } } } } }'''
        listed = execute_graphql(api, query, {"p": "study"})["project"]["allViews"]["edges"]
        assert [edge["node"]["displayName"] for edge in listed] == ["Skyline"]
        loaded = ws.Workspace.from_url(saved.url)
        panel = wr.CustomChart(query={"summaryTable": {"tableKey": "cells"}}, chart_name=chart)
        loaded.sections = [ws.Section(name="Curves", panels=[panel])]
        loaded.save()
        result = {"duplicate": error_of(create), "stale": error_of(saved.save)}
    """)
    assert "Duplicate" in result["duplicate"]
    assert "changed since it was loaded" in result["stale"]
    assert server.charts == {"team/sky": {"a": 1}}
    (view,) = server.views.values()
    assert view.display_name == "Skyline"
    assert view.spec["section"]["panelBankConfig"]["sections"][0]["name"] == "Curves"
    run = server.runs["a"]
    assert json.loads(run.files[run.summary["cells"]["path"]])["data"] == [[0, 1], [1, 2]]
    assert set(run.client_config["visualize"]) == {"line", "sky"}
    assert server.unknown == []


def test_an_offline_run_syncs_and_its_artifact_can_be_lost(server, client):
    client("""
        import subprocess, sys

        with start("a", mode="offline", config={"n": 1}) as run:
            log_text(run, "offline")
        subprocess.run([sys.executable, "-m", "wandb", "sync", Path(run.dir).parent], check=True)
    """)
    run = server.runs["a"]
    assert (run.state, run.config) == ("finished", {"n": 1})
    assert run.artifacts[0].files["cell.txt"] == b"offline"

    server.lose_blobs("a")
    assert "404" in client("""
        (artifact,) = wandb.Api().run("team/study/a").logged_artifacts()
        result = error_of(lambda: artifact.download("lost", skip_cache=True))
    """)
    server.drop_artifacts("a")
    assert run.artifacts == []
    assert server.unknown == []


def test_refused_uploads_and_unknown_operations_raise(server, client):
    server.refuse_uploads = True
    refused, unknown = client("""
        with start("a") as run:
            result = [error_of(log_text(run, "refused").wait)]
        assert not list(wandb.Api().run("team/study/a").logged_artifacts())
        result.append(error_of(lambda: list(wandb.Api().projects("team"))))
    """)
    assert "uploads (1/1) have failed" in refused
    assert [artifact.state for artifact in server.runs["a"].artifacts] == ["PENDING"]
    assert "cannot answer" in unknown
    assert server.unknown == ["GetProjects"]
