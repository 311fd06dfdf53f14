"""What Slurm says of its nodes and of our jobs.

Jobs are watched with squeue. submitit's own watcher needs accounting, and without it waits for ever
on a killed job.
"""

import shutil
import subprocess
from dataclasses import replace

from skyline.sweep import folder as states
from skyline.sweep.folder import Status

_ENDED = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED"),
    *("BOOT_FAIL", "DEADLINE"),
}


def _ask(*command: str) -> list[list[str]] | None:
    try:
        reply = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return [line.split() for line in reply.stdout.splitlines()]


def controller_answers() -> bool:
    lines = _ask("scontrol", "ping") if shutil.which("sbatch") else None
    return any("UP" in line for line in lines or ())


def has_gpus() -> bool:
    """True also if that is not known."""
    listed = _ask("sinfo", "-h", "-o", "%G")
    return listed is None or "gpu" in str(listed)


def cancel(jobs: list[str]) -> None:
    _ask("scancel", *jobs)


def largest_node(partition: str | None) -> tuple[int, int] | None:
    """Its cores and GB. 0 GB: memory is not scheduled."""
    chosen = ("-p", partition) if partition else ()
    nodes = _ask("sinfo", "-h", "-e", "-o", "%P %c %m", *chosen) or []
    nodes = [node for node in nodes if node[0].endswith("*")] or nodes  # The default partition.
    sizes = [(int(node[1].rstrip("+")), int(node[2].rstrip("+")) // 1024) for node in nodes]
    return max(sizes, default=None)


def job_states(user: str) -> dict[str, str] | None:
    """By job id. None when the controller does not answer, which says nothing of the jobs."""
    lines = _ask("squeue", "-h", "-r", "-t", "all", "-u", user, "-o", "%i %T")
    return None if lines is None else {line[0]: line[1] for line in lines if len(line) == 2}


def as_slurm_sees(status: Status, jobs: list[str], known: dict[str, str] | None) -> Status:
    """A killed job cannot say so itself. `known` must have been read before `status`."""
    if status.final or known is None:
        return status
    seen = [known.get(job, "gone") for job in jobs]
    alive = [state for state in seen if state not in (*_ENDED, "gone")]
    if not alive:
        how = next((state for state in seen if state != "COMPLETED"), "gone").lower()
        return Status(states.FAILED, cause=f"its Slurm job ended without a result ({how})")
    if "RUNNING" not in alive and status.state in (states.SAMPLING, states.GRADING):
        return replace(status, state=states.QUEUED)
    return status
