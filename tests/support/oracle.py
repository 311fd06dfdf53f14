"""LiveCodeBench's own evaluator, as a program: the tests' oracle and the benchmarks' baseline.

    python oracle.py JOBS.json RESULTS.json WORKERS

JOBS holds {"problems": PATH, "programs": [[question_id, code], ...], "per_public_test": bool}.
It has no sandbox, so give it only programs that you trust.
"""

import base64
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

_WRONG_ANSWER = -2


def official_verdicts(problems, programs, workers=2, per_public_test=True):
    """Returns a dict per program, and the seconds that the evaluator took."""
    with tempfile.TemporaryDirectory() as folder:
        jobs, results = Path(folder, "jobs.json"), Path(folder, "results.json")
        order = {"problems": str(Path(problems).absolute()), "programs": programs}
        jobs.write_text(json.dumps(order | {"per_public_test": per_public_test}))
        child = subprocess.run(
            [sys.executable, "-P", __file__, jobs, results, str(workers)],
            cwd=folder,
            env=os.environ | {"PYTHONHASHSEED": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        assert child.returncode == 0, child.stderr[-2000:]
        found = json.loads(results.read_text())
    return found["verdicts"], found["seconds"]


def _samples(row):
    """The evaluator's input for all tests, then for each public test."""
    public, private = json.loads(row["public_test_cases"]), row["private_test_cases"]
    if not private.startswith("["):
        private = pickle.loads(zlib.decompress(base64.b64decode(private)))
    name = json.loads(row["metadata"]).get("func_name")
    return [
        {
            "input_output": json.dumps(
                {
                    "inputs": [test["input"] for test in tests],
                    "outputs": [test["output"] for test in tests],
                    "fn_name": name,
                }
            )
        }
        for tests in (public + json.loads(private), *([test] for test in public))
    ]


def _main(jobs, results, workers):
    from livecodebench.evaluation.compute_code_generation_metrics import evaluate_generations

    started = time.perf_counter()
    order = json.loads(Path(jobs).read_text())
    wanted = {question_id for question_id, _ in order["programs"]}
    with open(order["problems"]) as lines:
        rows = (row for row in map(json.loads, lines) if row["question_id"] in wanted)
        samples = {row["question_id"]: _samples(row) for row in rows}
    keep = None if order["per_public_test"] else 1
    calls = [
        (sample, [code]) for name, code in order["programs"] for sample in samples[name][:keep]
    ]
    found, details = evaluate_generations(
        *map(list, zip(*calls, strict=True)), num_process_evaluate=int(workers), timeout=6
    )
    marks = iter(
        (found[index][0], details[index][0].get("error_code")) for index in range(len(calls))
    )
    verdicts = []
    for name, _ in order["programs"]:
        whole, *public = (next(marks) for _ in samples[name][:keep])
        verdicts.append(
            {
                "correct": all(mark > 0 for mark in whole[0]),
                "n_public_failed": sum(code is not None for _, code in public),
                "no_error": all(code in (None, _WRONG_ANSWER) for _, code in public),
            }
        )
    seconds = time.perf_counter() - started
    Path(results).write_text(json.dumps({"verdicts": verdicts, "seconds": seconds}))


if __name__ == "__main__":
    _main(*sys.argv[1:])
