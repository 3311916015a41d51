"""Where a job runs, and whether it fits there."""

from contextlib import suppress
from pathlib import Path

import psutil
import torch

from rltorch.agents.parts.arrays import Job
from rltorch.config.checks import MAX_STEPS
from rltorch.config.schema import Config
from rltorch.errors import UserError
from rltorch.training.blueprint import Blueprint

GPU_COPIES = 4096  # with fewer, most of a GPU would stand idle
GPU_RUNS = 64  # a run's copies share one multiprocessor
COPY_BYTES = 240  # of a copy's own state, with what the monitor works out from it
CURVES = 8  # about as many as a job keeps


def prefers_gpu(config: Config, live: bool) -> bool:
    runs = len(config.settings()) * config.seeds
    wide = runs >= GPU_RUNS and runs * config.num_envs >= GPU_COPIES
    return config.device == "auto" and config.backend != "eager" and wide and not live and torch.cuda.is_available()


def device_for(config: Config, live: bool) -> torch.device:
    if config.device == "auto":
        return torch.device("cuda", torch.cuda.current_device()) if prefers_gpu(config, live) else torch.device("cpu")
    try:
        probe = torch.zeros(1, device=config.device)
        probe.item()
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(
            f"device={config.device} is not available here. Use device=cpu, or a device that this PyTorch supports."
        ) from None
    return probe.device


def check_memory(blueprint: Blueprint, job: Job) -> None:
    config, runs = job.config, job.runs
    episodes = 8 * runs * (config.episodes or 0)
    training = sum(table.nbytes(job) for table in blueprint.tables) + runs * config.num_envs * COPY_BYTES + episodes
    kept = [table for table in blueprint.own_tables if table.per == "run" and table.shape != (job.states, job.actions)]
    result = 4 * runs * (job.states * (job.actions + 3) + CURVES * config.log_points + 50) + episodes
    result += sum(table.bytes_of_one() for table in kept) * runs
    needs = [(training + result, free_memory(), "memory")]
    if job.device.type == "cuda":
        on_device = (training, torch.cuda.mem_get_info(job.device)[0], f"memory on {job.device}")
        needs = [(result, free_memory(), "memory"), on_device]
    for needed, free, where in needs:
        if needed > free or runs * config.num_envs > MAX_STEPS:
            raise UserError(
                f"{runs:,} runs need about {needed / 1e9:,.1f} GB of {where}, and {free / 1e9:.1f} GB is free. "
                "Use fewer seeds, settings, num_envs or episodes, or split the job with -m seed=0,1,2."
            )


def free_memory() -> int:
    """Of the machine, or under the limits of this process and its container."""
    free, process = [psutil.virtual_memory().available], psutil.Process()
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free.append(limit - process.memory_info().vms)
    with suppress(OSError, ValueError):  # there is no container, or its limit is "max"
        free.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - process.memory_info().rss)
    return max(0, min(free))
