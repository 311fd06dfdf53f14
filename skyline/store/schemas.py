"""The columns of every table that is stored. docs/formats.md explains them."""

from collections.abc import Sequence

import pyarrow as pa

from skyline.grading.verdict import Verdict

FORMAT = 1
"""Of the store, run folders and W&B artifacts. A change needs a migration and a new fixture."""


def _schema(*fields: tuple[str, pa.DataType]) -> pa.Schema:
    return pa.schema(fields, metadata={"skyline_format": str(FORMAT)})


_ROLLOUT = (
    ("question_id", pa.string()),
    ("sample", pa.int32()),
    ("seed", pa.int64()),
    ("output", pa.large_string()),
    ("code", pa.large_string()),
    ("prompt_tokens", pa.int32()),
    ("output_tokens", pa.int32()),
    ("finish_reason", pa.string()),
    ("logprob", pa.float64()),
)
_VERDICT = (
    ("correct", pa.bool_()),
    ("parses", pa.bool_()),
    ("public_outcomes", pa.list_(pa.string())),
    ("failed_test", pa.int32()),
    ("failure", pa.string()),
)

ROLLOUTS = _schema(*_ROLLOUT)
STORED_ROLLOUTS = _schema(*_ROLLOUT, ("prompt", pa.string()), ("sampler", pa.string()))
STORED_OUTCOMES = _schema(("key", pa.string()), *_VERDICT, ("unenforced", pa.string()))
RUN_ROLLOUTS = _schema(
    *_ROLLOUT,
    *_VERDICT,
    ("difficulty", pa.string()),
    ("no_error", pa.bool_()),
    ("n_public", pa.int32()),
    ("n_public_failed", pa.int32()),
    ("defect", pa.string()),
    ("weight", pa.float64()),
    ("valid", pa.bool_()),
)


def verdict_columns(verdicts: Sequence[Verdict]) -> dict[str, list[object]]:
    return {name: [verdict[i] for verdict in verdicts] for i, (name, _) in enumerate(_VERDICT)}


def read_verdicts(table: pa.Table) -> list[Verdict]:
    correct, parses, _, failed_test, failure = (name for name, _ in _VERDICT)
    rows = zip(
        table[correct].to_pylist(),
        table[parses].to_pylist(),
        public_outcomes(table),
        table[failed_test].to_pylist(),
        table[failure].to_pylist(),
        strict=True,
    )
    return [Verdict(*row) for row in rows]


def public_outcomes(table: pa.Table) -> list[tuple[str, ...]]:
    return [tuple(outcomes) for outcomes in table["public_outcomes"].to_pylist()]
