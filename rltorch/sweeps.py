"""What several jobs need beyond Hydra: one folder, a plan from which it resumes, and a share of the cores."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rltorch.config import imports, paths
from rltorch.config.overrides import Values, printable
from rltorch.errors import UserError

HYDRAS_RECORD = "multirun.yaml"
SAYS_MAXIMISE = {"direction": "maximize", "optim.maximize": True, "ax_config.experiment.minimize": False}


@dataclass(frozen=True)
class Batch:
    """The folder of a sweep or an experiment."""

    folder: Path
    kind: str  # the file that holds the plan
    plan: dict[str, Any]
    changes: Values = field(default_factory=dict)  # the keys that resumes have given
    new: bool = True

    @classmethod
    def reopen(cls, folder: Path, kind: str, changes: Values, out: Path | None) -> "Batch":
        if out and out.resolve() != folder.resolve():
            raise UserError(f"{folder} holds several jobs, and resumes only in place. Leave out out=.")
        try:
            if (folder / kind).exists() or kind != paths.SWEEP:
                saved = json.loads((folder / kind).read_text(encoding="utf-8"))
            else:  # from 0.1.0
                words = OmegaConf.load(folder / HYDRAS_RECORD).hydra.overrides
                saved = {"plan": {"arguments": ["-m", *words.hydra, *words.task]}, "changes": {}}
            return cls(folder, kind, saved["plan"], saved["changes"] | changes, new=False)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{folder} has no readable {kind}. Resume its jobs one by one.") from None

    @contextmanager
    def held(self) -> Iterator[None]:
        from rltorch.results import storage  # which imports PyTorch

        with paths.held(self.folder, self.new):
            with storage.writing(self.folder / self.kind, text=True) as file:
                json.dump({"plan": self.plan, "changes": self.changes}, file, indent=2, default=imports.name_of)
            try:
                yield
            except BaseException as error:
                if self.new and not self._has_begun():
                    for name in (self.kind, HYDRAS_RECORD):
                        (self.folder / name).unlink(missing_ok=True)
                else:
                    error.add_note(f"Finish all the jobs with {printable('resume', self.folder)}")
                raise

    def _has_begun(self) -> bool:
        """A cluster's jobs may still be queued."""
        return any(self.folder.rglob(paths.RUN)) or (self.folder / ".submitit").exists()


def is_sweep(folder: Path) -> bool:
    return (folder / paths.SWEEP).exists() or (folder / HYDRAS_RECORD).exists()


def job_keys(folder: Path, given: Values, changes: Values) -> Values:
    """A job that has begun carries on, whether its sweep was resumed or a cluster has requeued it."""
    if (folder / paths.RUN).exists() or (folder / paths.EXPERIMENT).exists():
        return changes | {"resume": str(folder)}
    return given | changes | {"out": str(folder)}


@dataclass(frozen=True)
class Sweep:
    batch: Batch
    keys: list[str]  # those that take several values
    jobs: int  # that may run at once

    def subfolder(self, number: int, given: Values) -> Path:
        return self.batch.folder / paths.slug(f"{number}_" + ",".join(f"{key}={given.get(key)}" for key in self.keys))

    def threads(self, launcher: DictConfig) -> int | None:
        """For one of several jobs that run at once on this machine."""
        if not launcher._target_.endswith(("JoblibLauncher", "LocalLauncher")):
            return None
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        at_once = launcher.get("n_jobs") or -1
        return max(1, cores // (min(self.jobs, at_once) if at_once > 0 else self.jobs))


def objective(means: list[float], lower_is_better: bool, sweeper: DictConfig) -> float:
    """The best mean, with the sign that leads this sweeper to it. Optuna, Nevergrad and Ax minimise unless told."""
    merit = max((-mean if lower_is_better else mean for mean in means if not math.isnan(mean)), default=-math.inf)
    settings = {key: OmegaConf.select(sweeper, key) for key in SAYS_MAXIMISE}
    maximises = any(getattr(value, "name", value) == SAYS_MAXIMISE[key] for key, value in settings.items())
    return merit if maximises else -merit
