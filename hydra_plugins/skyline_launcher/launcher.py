"""The launcher behind --multirun. Every Hydra app that is installed imports this: keep it light."""

from collections.abc import Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class SkylineLauncher(Launcher):
    def __init__(self, **_: Any) -> None:
        """Its keys are read from the config, where they are typed."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._context, self._config = hydra_context, config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from skyline.entry.multirun import launch_sweep

        return launch_sweep(self._context, self._config, job_overrides, initial_job_idx)
