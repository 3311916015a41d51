"""A run folder: claiming it, logging and checkpointing into it, and writing the result."""

import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from rltorch.config import compose, groups, overrides, paths, stored
from rltorch.config.overrides import Values
from rltorch.config.schema import Config
from rltorch.envs.problem import Problem
from rltorch.errors import UserError
from rltorch.report.run_report import NAMES, RunReport
from rltorch.results import storage
from rltorch.results.result import Result
from rltorch.training import collect
from rltorch.training.trainer import Trainer

CHECKPOINT, RESULT = "checkpoint.pt", "result.pt"
MAY_CHANGE = {*stored.BUDGETS, "device", "backend", "threads", "checkpoint_every", "log_points", "eval_episodes"}
MAY_CHANGE |= {"label", "metric"}
FROM_BUDGET = ("explore.until", "algo.round_steps")  # these keep their values when the budget changes
LOG_SECONDS = 2  # TensorBoard itself looks every five
SPARE = "rltorch-stopped-"


class RunFolder:
    """Holds the folder's lock while entered. If a new run ends with nothing to keep, what it wrote is removed."""

    def __init__(self, launch: compose.Launch) -> None:
        self.launch, self.source = launch, launch.resume
        self.path = launch.out or launch.resume
        self.new = not (self.source and self.path and self.source.resolve() == self.path.resolve())
        self.stack = ExitStack()
        self.report: RunReport | None = None
        self.state: dict[str, Any] | None = None  # the checkpoint to continue from

    def __enter__(self) -> "RunFolder":
        with ExitStack() as stack:
            if self.path and self.new:
                paths.check_unused(self.path)
            elif self.path:
                stack.enter_context(paths.held(self.path, new=False))
            self.read()
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()

    def read(self) -> None:
        if self.source and (self.source / CHECKPOINT).exists():
            self.state = storage.read(self.source / CHECKPOINT)

    def was_live(self) -> bool:
        """0.1.0 did not say, but it played an environment to identify it only if it had to step it live."""
        if self.state is None or self.launch.config.env.model != "auto":
            return False
        identity = self.state.get("environment")
        return self.state.get("live", identity is None or ", play " in identity)

    def describe(self, config: Config, problem: Problem) -> None:
        """Take in the job as it will run, and check that it is the one that a resume continues."""
        self.config, self.values, self.problem, self.given = config, config.plain(), problem, self.launch.given
        if self.source is None:
            return
        saved = stored.read(self.source)
        self._check_continues(saved.values)
        self.given = saved.given() | {key: value for key, value in self.given.items() if key in MAY_CHANGE}
        if any(saved.values.get(key) != self.values.get(key) for key in stored.BUDGETS):
            self.given |= {key: self.values[key] for key in FROM_BUDGET if key in self.values}

    def _check_continues(self, saved: Values) -> None:
        now = overrides.flatten(overrides.nest(self.values))
        for key in stored.BUDGETS:
            if saved.get(key) and not now.get(key) and now["algo"] == saved["algo"]:
                raise UserError(f"{self.source} has a budget of {key}={saved[key]}. A resume must give it in {key}.")
        usual = groups.defaults({"env": "gym"})
        for key in sorted((saved.keys() & now.keys() | self.given.keys()) - MAY_CHANGE):
            old, new = saved.get(key, usual.get(key)), now.get(key)
            if _agree(key, old, new):
                continue
            if key == "algo.checksum":
                raise UserError(f"The rule has changed since {self.source} was trained. Restore it, or use repeat=.")
            raise UserError(
                f"{self.source} was trained with {key}={old}, not {new}. A resume cannot change that: "
                "use repeat= for a new run."
            )

    def restore(self, trainer: Trainer) -> None:
        """A run that was killed before its first checkpoint starts again."""
        state, self.state = self.state, None
        if self.source is None:
            return
        if state is None:
            if (self.source / RESULT).exists() and storage.read(self.source / RESULT, verify=False).get("finished"):
                raise UserError(
                    f"{self.source} has a result and no {CHECKPOINT}, so it cannot be continued. "
                    "Use repeat= for a new run."
                )
            return
        try:
            same_model = state.get("model") in (self.problem.model_checksum, None)
            if state["environment"] not in (self.problem.identity, None) or not same_model:
                raise UserError(
                    f"The environment has changed since {self.source} was trained. "
                    "Restore it, or use repeat= for a new run."
                )
            fixed = (state["config"].keys() & self.values.keys()) - MAY_CHANGE
            if not all(_agree(key, state["config"][key], self.values[key]) for key in fixed):
                raise KeyError("config")
            trainer.restore(state)
        except (KeyError, TypeError, AttributeError, IndexError):
            raise UserError(
                f"{self.source / CHECKPOINT} does not belong to the {paths.RUN} beside it. "
                "Restore the folder, or use repeat= for a new run."
            ) from None

    def begin(self) -> None:
        """Nothing is written before this."""
        self.saved_at, self.logged_at = time.monotonic(), time.monotonic() - LOG_SECONDS / 2
        if self.path:
            self._claim(self.path)
            self.report = RunReport(self.path, self.config, self.problem.identity)

    def _claim(self, path: Path) -> None:
        if self.new:
            self.stack.enter_context(paths.held(path, new=True))
            self.stack.callback(_remove_if_fruitless, path)
        with storage.writing(path / paths.RUN, text=True) as file:
            stored.write(file, self.values, self.given)

    def checkpoint_due(self) -> bool:
        every = self.config.checkpoint_every
        return every is not None and time.monotonic() - self.saved_at >= every

    def checkpoint(self, trainer: Trainer, failed: bool = False) -> None:
        """An environment that has `failed` must change before the run can go on, so any is then accepted."""
        about: dict[str, Any] = {"environment": None, "config": self.values}
        if not failed:
            about |= {"environment": self.problem.identity, "model": self.problem.model_checksum}
        self._save(CHECKPOINT, trainer.state() | about)
        self.saved_at = time.monotonic()

    def keep(self, result: Result) -> None:
        """Replace the result, and take away the files that showed the last one."""
        for file in [self.path / name for name in NAMES] if self.path else ():
            if file.is_file():
                with suppress(OSError):  # it may be open elsewhere, which writing the new one will report
                    file.unlink()
        self._save(RESULT, result)

    def _save(self, name: str, contents: Result | dict[str, Any]) -> None:
        assert self.path
        if isinstance(contents, Result):
            contents.save(self.path / name)
        else:
            storage.save(contents, self.path / name)

    def log(self, trainer: Trainer, lazily: bool = False) -> None:
        """Send TensorBoard the points that it lacks."""
        if self.report and not (lazily and time.monotonic() - self.logged_at < LOG_SECONDS):
            progress = collect.progress(trainer.monitor, self.problem, self.report.written, self.report.snapshots)
            self.report.log(progress, last=not lazily)
            self.logged_at = time.monotonic()

    def show(self, result: Result, trainer: Trainer | None) -> None:
        if trainer:
            self.log(trainer)
        if self.report:
            self.report.write(result)


class SpareFolder(RunFolder):
    """For a job that was given no folder. It is made among the temporary files once there is something to lose."""

    def _save(self, name: str, contents: Result | dict[str, Any]) -> None:
        with suppress(OSError, UserError):  # nobody asked for these files, so their failure must not end the job
            if self.path is None:
                self.path = Path(tempfile.mkdtemp(prefix=SPARE))
                self._claim(self.path)
            super()._save(name, contents)

    def discard(self) -> None:
        if self.path:
            for name in (CHECKPOINT, RESULT, paths.RUN):
                (self.path / name).unlink(missing_ok=True)
            self.stack.close()
            with suppress(OSError):
                self.path.rmdir()
            self.path = None


def set_aside(result: Result) -> Path | None:
    """Try the temporary files, for a result that its own folder would not take."""
    with suppress(OSError, UserError):
        path = Path(tempfile.mkdtemp(prefix=SPARE))
        result.save(path / RESULT)
        return path
    return None


def last_spare() -> Path:
    user = Path.home().stat().st_uid
    spares = [path.parent for path in Path(tempfile.gettempdir()).glob(f"{SPARE}*/{RESULT}")]
    if not (mine := [path for path in spares if path.stat().st_uid == user]):
        raise UserError("No job was stopped here. Name a run folder: rltorch.load(FOLDER).")
    return max(mine, key=lambda path: path.stat().st_mtime)


def is_ahead(folder: Path, result: Result) -> bool:
    """Whether the checkpoint comes from an extension of the run that gave this result."""
    config = storage.read(folder / CHECKPOINT, verify=False).get("config", {})
    return any(config.get(key) != result.config.get(key) for key in stored.BUDGETS)


def _agree(key: str, old: Any, new: Any) -> bool:
    """A checksum of another length comes from another formula, and tells nothing."""
    return old == new or (key == "algo.checksum" and len(str(old)) != len(str(new)))


def _remove_if_fruitless(path: Path) -> None:
    if (path / CHECKPOINT).exists() or (path / RESULT).exists():
        return
    with suppress(OSError):
        (path / paths.RUN).unlink(missing_ok=True)
        for events in [events for name in NAMES for events in (path / name).rglob("events.out.tfevents.*")]:
            events.unlink()
            for parent in events.relative_to(path).parents[:-1]:
                with suppress(OSError):  # which leaves a folder that holds anything else
                    (path / parent).rmdir()
