"""What a cell's rollouts depend on. Stored cells are filed under this, so it must not change."""

from typing import Any

from skyline.sampling.backends.transformers import DEFAULT_BATCH
from skyline.sampling.models import is_local
from skyline.settings.schema import BackendSettings, Settings

# Engine arguments that change speed or memory but not the distribution. A user who lowers one after
# running out of memory keeps what was sampled.
_ENGINE_TUNING = {
    *("max_num_seqs", "max_num_batched_tokens", "gpu_memory_utilization", "enforce_eager"),
    *("tensor_parallel_size", "distributed_executor_backend", "disable_custom_all_reduce"),
    *("cpu_offload_gb", "enable_prefix_caching", "enable_chunked_prefill", "disable_log_stats"),
    *("kv_cache_memory_bytes", "num_gpu_blocks_override", "block_size"),
}


def backend_options(backend: BackendSettings) -> dict[str, Any]:
    """Those that can change a sample."""
    if backend.name == "vllm":
        return {key: value for key, value in backend.engine.items() if key not in _ENGINE_TUNING}
    if backend.name == "server":
        return {"served_name": backend.served_name}
    return {"batch_size": backend.batch_size or DEFAULT_BATCH}


def cell_identity(settings: Settings) -> dict[str, Any]:
    model, backend = settings.model, settings.backend
    return {
        # A folder is known by its content, wherever it is moved.
        "model": model.revision if is_local(model.id or "") else model.id,
        "revision": model.revision,
        "context": model.context,
        "temp": settings.temp,
        "seed": settings.seed,
        "max_tokens": settings.max_tokens,
        "prompt": settings.prompt.name,
        "backend": {
            "name": backend.name,
            "dtype": backend.dtype,
            "options": backend_options(backend),
        },
    }
