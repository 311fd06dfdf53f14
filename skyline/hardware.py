"""The GPUs that the user made visible, found without importing torch."""

import os
import subprocess


def gpu_names() -> list[str]:
    try:
        listing = subprocess.run(
            ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"],
            capture_output=True,
            text=True,
            timeout=30,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.strip() for line in listing.stdout.splitlines() if line.strip()]


def visible_gpus() -> list[str]:
    """Ids for CUDA_VISIBLE_DEVICES: the user's own where that is set, indices or UUIDs."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return [str(index) for index in range(len(gpu_names()))]
    ids = [name.strip() for name in chosen.split(",")]
    return [name for name in ids if name.isdigit() or name.startswith(("GPU-", "MIG-"))]
