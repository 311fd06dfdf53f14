"""Hydra's own files in the folders that it makes."""

import shutil
from contextlib import suppress
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from skyline.store.runs import HYDRA_FILES

SWEEP_FILE = "multirun.yaml"


def discard_if_unused(folder: Path) -> None:
    """Hydra makes a folder before any value is checked. A refused one may have held a secret."""
    with suppress(OSError):
        if {entry.name for entry in folder.iterdir()} <= {HYDRA_FILES, SWEEP_FILE}:
            shutil.rmtree(folder / HYDRA_FILES, ignore_errors=True)
            (folder / SWEEP_FILE).unlink(missing_ok=True)
            if folder != Path.cwd():
                folder.rmdir()


def save_job_config(folder: Path, config: DictConfig, hydra: DictConfig) -> None:
    """What Hydra would write if it ran the job itself."""
    (folder / HYDRA_FILES).mkdir(parents=True, exist_ok=True)
    OmegaConf.save(config, folder / HYDRA_FILES / "config.yaml")
    OmegaConf.save(hydra.overrides.task, folder / HYDRA_FILES / "overrides.yaml")
