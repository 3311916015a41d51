"""What a `-m` sweep needs beyond Hydra: one folder, checks before any job starts, and a share of the cores."""

import itertools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from rltorch.config import compose, paths
from rltorch.errors import UserError


@dataclass(frozen=True)
class Sweep:
    folder: Path
    keys: list[str]  # those that take several values
    jobs: int

    def subfolder(self, number: int, given: compose.Values) -> Path:
        return self.folder / paths.slug(f"{number}_" + ",".join(f"{key}={given.get(key)}" for key in self.keys))

    def threads(self, launcher: DictConfig) -> int | None:
        """For one of several jobs that run at once on this machine."""
        if not launcher._target_.endswith(("JoblibLauncher", "LocalLauncher")):
            return None
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        at_once = launcher.get("n_jobs") or -1
        return max(1, cores // (min(self.jobs, at_once) if at_once > 0 else self.jobs))

    def remove_if_empty(self) -> None:
        """A cluster's jobs may still be queued, so their folder stays."""
        if not any(self.folder.rglob("config.yaml")) and not (self.folder / ".submitit").exists():
            shutil.rmtree(self.folder, ignore_errors=True)


def plan(overrides: list[Override], check: bool) -> Sweep:
    swept = [override for override in overrides if override.is_sweep_override()]
    if any(override.key_or_group == "out" for override in swept):
        raise UserError("out takes one folder. A sweep's jobs get subfolders of it.")
    fixed = compose.as_values(override for override in overrides if override not in swept)
    listed = [override for override in swept if override.is_discrete_sweep()]
    choices = [[f"{override.key_or_group}={v}" for v in override.sweep_string_iterator()] for override in listed]
    jobs = [fixed | compose.as_values(compose.parse(words)) for words in itertools.product(*choices)]
    # Only Hydra can fill in interpolations and a sweeper's own values, so those jobs are checked as they start.
    if check and listed == swept and not any("experiment" in job or "${" in str(job) for job in jobs):
        compose.build_all(jobs)
    folder = compose.folder("out", fixed.get("out")) or paths.fresh("sweep")
    paths.check_unused(folder)
    return Sweep(folder, [override.key_or_group for override in swept], len(jobs))
