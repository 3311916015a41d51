"""A run folder: claiming it, logging and checkpointing into it, and writing the result."""

import platform
import shutil
import time
from importlib import metadata
from typing import Any

import yaml

import rltorch
from rltorch.config import compose, paths
from rltorch.config.schema import Config
from rltorch.envs.problem import Problem
from rltorch.errors import UserError
from rltorch.report.run_report import RunReport
from rltorch.results import storage
from rltorch.results.result import Result
from rltorch.training.trainer import Trainer

PACKAGES = ("torch", "gymnasium", "hydra-core", "llvmlite", "numpy", "scipy", "tensorboard")
MAY_CHANGE = (
    "steps",
    "episodes",
    "device",
    "backend",
    "threads",
    "checkpoint_every",
    "log_points",
    "eval_episodes",
    "label",
)
FROM_BUDGET = ("explore.until", "algo.round_steps")
AUTOMATIC = (*FROM_BUDGET, "horizon", "algo.starts", "algo.max_length")  # `repeat` works these out afresh
LOG_SECONDS = 2  # TensorBoard itself looks every five


class RunFolder:
    """Nothing is written until it is entered. A new folder that an error leaves with nothing learned is removed."""

    def __init__(self, launch: compose.Launch, config: Config, problem: Problem) -> None:
        self.config, self.values, self.environment = config, config.plain(), problem.identity
        self.source, self.path = launch.resume, launch.out or launch.resume or paths.fresh(config.algo.name)
        self.new = self.source is None or self.source.resolve() != self.path.resolve()
        if self.new:
            paths.check_unused(self.path)
        asked = launch.config.plain()
        self.automatic = {key: asked.get(key) for key in AUTOMATIC if asked.get(key) != self.values.get(key)}
        if self.source:
            saved, automatic = compose.saved_values(self.source)
            self._check_continues(saved)
            extended = any(saved.get(key) != self.values.get(key) for key in ("steps", "episodes"))
            self.automatic = {key: value for key, value in automatic.items() if not (extended and key in FROM_BUDGET)}

    def _check_continues(self, saved: compose.Values) -> None:
        now = compose.flatten(compose.nest(self.values))
        for key in sorted(now.keys() | saved.keys()):
            old, new = saved.get(key), now.get(key)
            if key in ("steps", "episodes") and (bool(old) != bool(new) or (new or 0) < (old or 0)):
                budget = "steps" if saved.get("steps") else "episodes"
                raise UserError(
                    f"{self.source} has a budget of {budget}={saved[budget]}. "
                    "A resume can keep or raise that, and no more."
                )
            if key == "algo.checksum" and old and new and old != new:
                raise UserError(f"The rule has changed since {self.source} was trained. Restore it, or use repeat=.")
            if key not in MAY_CHANGE and old != new:
                raise UserError(
                    f"{self.source} was trained with {key}={old}, not {new}. A resume cannot change that: "
                    "use repeat= for a new run."
                )

    def __enter__(self) -> "RunFolder":
        self.existed = self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / "config.yaml").touch(exist_ok=not self.new)  # two launches cannot both claim it
        except OSError as error:
            raise UserError(f"Cannot use out={self.path}: {error.strerror}. Choose another folder.") from None
        versions = {"rltorch": rltorch.__version__, "python": platform.python_version()} | {
            name: metadata.version(name) for name in PACKAGES
        }
        try:
            with storage.writing(self.path / "config.yaml", text=True) as file:
                tree = compose.nest(self.values) | {"automatic": self.automatic, "versions": versions}
                yaml.safe_dump(tree, file, sort_keys=False, allow_unicode=True)
            self.report = RunReport(self.path, self.config)
        except UserError as error:
            self.__exit__(type(error), error, None)
            raise
        self.saved_at, self.logged_at = time.monotonic(), time.monotonic() - LOG_SECONDS / 2
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error and self.new and not any((self.path / name).exists() for name in ("checkpoint.pt", "result.pt")):
            shutil.rmtree(self.path)
            if self.existed:
                self.path.mkdir()

    def restore(self, trainer: Trainer) -> None:
        """A run that was killed before its first checkpoint starts again."""
        if self.source is None:
            return
        if not (path := self.source / "checkpoint.pt").exists():
            if (self.source / "result.pt").exists():
                raise UserError(
                    f"{self.source} has a result and no checkpoint.pt, so it cannot be continued. "
                    "Use repeat= for a new run."
                )
            return
        state = storage.read(path)
        try:
            if state["environment"] not in (self.environment, None):
                raise UserError(
                    f"The environment has changed since {self.source} was trained. "
                    "Restore it, or use repeat= for a new run."
                )
            if any(state["config"].get(key) != value for key, value in self.values.items() if key not in MAY_CHANGE):
                raise KeyError("config")
            trainer.restore(state)
        except (KeyError, TypeError, RuntimeError):
            raise UserError(
                f"{path} does not belong to the config.yaml beside it. "
                "Restore the folder, or use repeat= for a new run."
            ) from None

    def checkpoint_due(self) -> bool:
        return (
            self.config.checkpoint_every is not None
            and time.monotonic() - self.saved_at >= self.config.checkpoint_every
        )

    def checkpoint(self, trainer: Trainer, failed: bool = False) -> None:
        """An environment that has `failed` must change before the run can go on, so any is then accepted."""
        about = {"environment": None if failed else self.environment, "config": self.values}
        storage.save(trainer.state() | about, self.path / "checkpoint.pt")
        self.saved_at = time.monotonic()

    def log(self, trainer: Trainer, lazily: bool = False) -> None:
        """Send TensorBoard the points that it lacks."""
        if lazily and time.monotonic() - self.logged_at < LOG_SECONDS:
            return
        self.report.log(trainer.monitor.curves(after=self.report.written), trainer.targets)
        self.logged_at = time.monotonic()

    def write(self, result: Result, trainer: Trainer | None = None) -> None:
        result.save(self.path / "result.pt")
        if trainer:
            self.log(trainer)
        self.report.write(result)
