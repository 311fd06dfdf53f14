"""Submitting a sweep to Slurm, as job arrays through submitit."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from skyline.settings.schema import LauncherSettings, Settings
from skyline.sweep import cluster
from skyline.sweep import folder as states
from skyline.sweep.cells import SweepCell, uses_gpu
from skyline.sweep.folder import Listing, Status, SweepFolder
from skyline.sweep.job import Job

log = logging.getLogger(__name__)

_CORES_PER_JOB = 8
_GRADING_MEMORY_GB = 40  # Eight programs at their cap of 4 GiB, and the tables.
# From 22.05 on, srun does not inherit sbatch's --cpus-per-task, and may bind a job to one core.
_SRUN_CORES = 'export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"'
# Many clusters leave all of a node's GPUs in sight of a job that was granted none.
_ONLY_GRANTED_GPUS = 'export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-}"'


class SlurmQueue:
    def __init__(self, launcher: LauncherSettings) -> None:
        self._launcher = launcher

    def gpus_for(self, settings: Settings) -> int:
        if not uses_gpu(settings):
            return 0
        if self._launcher.gpus is not None:
            return self._launcher.gpus
        wanted = max(settings.model.gpus, settings.backend.name == "vllm")
        if wanted and not self._has_gpus:
            log.warning("Slurm lists no GPUs, so jobs ask for none. hydra.launcher.gpus insists.")
            return 0
        return wanted

    @cached_property
    def _has_gpus(self) -> bool:
        return cluster.has_gpus()

    def submit(self, sweep: SweepFolder, listing: Listing, cells: list[SweepCell]) -> None:
        """One array per kind of job. A stored cell never asks for a GPU."""
        kinds: dict[tuple[bool, int], list[SweepCell]] = {}
        for cell in cells:
            if not sweep.status(cell.index).final:
                samples = bool(cell.to_sample)
                kinds.setdefault((samples, cell.gpus * samples), []).append(cell)
        for (samples, gpus), group in kinds.items():
            grades = group[0].settings.stage != "sample"
            split = samples and grades and self._launcher.separate_stages
            stages = [(True, False), (False, True)] if split else [(samples, grades)]
            after = None
            try:
                for sample, grade in stages:
                    jobs = [Job(sweep, [c], sample, grade, not gpus * sample, {}) for c in group]
                    ids = self._submit(sweep, jobs, gpus * sample, after)
                    # aftercorr starts each task once the same task of the other array succeeded.
                    after = f"aftercorr:{ids[0].split('_')[0]}" if ids[1:] else f"afterok:{ids[0]}"
                    for cell, job_id in zip(group, ids, strict=True):
                        listing.cells[cell.index].jobs.append(job_id)
                    sweep.write_listing(listing)
            except (FailedJobError, OSError) as error:
                cause = f"Slurm refused its job ({' '.join(str(error).split())[:300]})"
                for cell in group:
                    if submitted := listing.cells[cell.index].jobs:
                        cluster.cancel(submitted)
                    sweep.write_status(cell.index, Status(states.FAILED, cause=cause))

    def _submit(
        self, sweep: SweepFolder, jobs: list[Job], gpus: int, after: str | None
    ) -> list[str]:
        launcher = self._launcher
        partition = launcher.partition if gpus else launcher.cpu_partition or launcher.partition
        most_cores, most_gb = cluster.largest_node(partition) or (_CORES_PER_JOB, 0)
        needs = [job.cells[0].settings.model.memory_gb for job in jobs if job.sample]
        needs += [_GRADING_MEMORY_GB] * jobs[0].grade
        memory = launcher.memory_gb or min(most_gb, max(needs))
        flags: dict[str, Any] = {"requeue": True}
        if after:
            flags |= {"dependency": after, "kill-on-invalid-dep": "yes"}
        hide = [_ONLY_GRANTED_GPUS] if not gpus and self._has_gpus else []
        executor = submitit.SlurmExecutor(sweep.submitit, max_num_timeout=launcher.max_requeues)
        executor.update_parameters(
            job_name="skyline" if jobs[0].sample else "skyline-grade",
            partition=partition,
            account=launcher.account,
            qos=launcher.qos,
            constraint=launcher.constraint if gpus else None,
            time=launcher.timeout_min,
            signal_delay_s=min(120, launcher.timeout_min * 15),
            gres=f"gpu:{gpus}" if gpus else None,
            cpus_per_task=launcher.cores or min(most_cores, _CORES_PER_JOB * max(gpus, 1)),
            mem=f"{memory}G" if memory else None,
            array_parallelism=launcher.parallelism or len(jobs),
            setup=[_SRUN_CORES, *hide, *launcher.setup],
            wckey=None,
            stderr_to_stdout=True,
            additional_parameters=flags | launcher.sbatch,
        )
        with _outside_any_job():
            return [job.job_id for job in executor.submit_array(jobs)]


def slurm_queue(launcher: LauncherSettings) -> SlurmQueue | None:
    """None where the sweep does not go to Slurm."""
    wanted = launcher.where != "local" and cluster.controller_answers()
    return SlurmQueue(launcher) if wanted else None


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """Jobs must not inherit the allocation of one that submits them. They do need SLURM_CONF."""
    if "SLURM_JOB_ID" not in os.environ:
        yield
        return
    kept = {k: v for k, v in os.environ.items() if k.startswith(("SLURM_CONF", "SBATCH_"))}
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        yield
