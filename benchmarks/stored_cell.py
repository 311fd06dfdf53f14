"""Another potential on a stored cell of 71,300 synthetic rollouts, with W&B off.

python -m benchmarks.stored_cell
"""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.measure import skyline
from skyline.digest import digest_bytes
from skyline.pipeline.plan import make_plan
from skyline.settings.convert import from_plain
from skyline.store.schemas import STORED_ROLLOUTS
from tests.support.data import RIGHT, problem_row, write_rows

MODEL = {"id": "synthetic/model", "revision": "0" * 40, "chat": True}


def fill_store(folder):
    """Programs of about the weak workload's mean length, which differ only in comments."""
    problems = write_rows(folder / "p.jsonl", (problem_row(f"p{i}") for i in range(713)))
    config = {"model": MODEL, "problems": {"path": str(problems)}, "backend": {"name": "vllm"}}
    plan = make_plan(from_plain(config | {"store": str(folder / "store")}))
    words, random = np.array([f"w{n:x}" for n in range(300)]), np.random.default_rng(0)
    rows = []
    for question_id, prompt in plan.prompts.items():
        for sample in range(100):
            text = " ".join(random.choice(words, 170))
            code = f"# {text[:644]}\n{RIGHT}"
            place = {"question_id": question_id, "sample": sample, "prompt": prompt.digest}
            place["code_digest"] = digest_bytes(code.encode())
            rows.append(
                place | {"code": code, "output": f"```python\n{code}\n```", "sampler": "synthetic"}
            )
    for start in range(0, len(rows), 8200):
        plan.cell.rollouts.add(pa.Table.from_pylist(rows[start : start + 8200], STORED_ROLLOUTS))
    model = [f"model.{key}='{value}'" for key, value in MODEL.items()]
    return [
        *model,
        f"problems.path={problems}",
        f"store={folder}/store",
        f"hydra.run.dir={folder}/run",
    ]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        overrides = fill_store(Path(scratch))
        first = skyline("run", *overrides, cache=scratch).seconds
        others = ("k=1", "k=2", "k=3", "potential=no_error", "potential=soft")
        times = [skyline("run", *overrides, other, cache=scratch).seconds for other in others]
    median = statistics.median(times)
    print(
        f"another potential or k: {median:.2f} s ({min(times):.2f} to {max(times):.2f}), "
        f"{first / median:.1f}x as fast as the first run, which executes one program"
    )


if __name__ == "__main__":
    main()
