"""One job from start to finish: set it up, train it, and keep what it learned."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

import torch
from tqdm import tqdm

from rltorch import envs
from rltorch.config.compose import Launch
from rltorch.config.overrides import printable
from rltorch.config.schema import Config
from rltorch.envs.gym.instance import seeded_globals
from rltorch.envs.problem import Problem
from rltorch.errors import Interrupted, UserError, out_of_memory
from rltorch.results.result import Result, load
from rltorch.results.storage import WriteError
from rltorch.training import defaults, earlier, resources, setup
from rltorch.training.folder import CHECKPOINT, RunFolder, SpareFolder, set_aside
from rltorch.training.signals import Signals
from rltorch.training.trainer import Trainer

Say = Callable[[str], None]

last_stopped: Result | None = None  # for a notebook, which keeps no exception after Ctrl-C
_ONE_AT_A_TIME = threading.RLock()  # a job sets PyTorch's threads and the global seeds, and uses every core


def run(launch: Launch, say: Say, warn: Say, progress: bool = False) -> Result:
    """`say` gets what a user may like to know, and `warn` what they should."""
    launch = _past_its_start(launch)
    folder = RunFolder(launch) if launch.out or launch.resume else SpareFolder(launch)
    with folder, _prepared(launch, folder) as (problem, threads):
        if launch.config.algo.code is None:
            config, result = setup.solved(launch.config, problem)
            folder.describe(config, problem)
            folder.begin()
            return _deliver(result, folder)
        with closing(_on_best_device(launch.config, problem, threads, folder, warn)) as trainer:
            folder.begin()
            say(setup.introduction(trainer))
            for line in setup.advice(trainer):
                warn(line)
            return _train(trainer, folder, progress)


def _on_best_device(config: Config, problem: Problem, threads: int, folder: RunFolder, warn: Say) -> Trainer:
    """Under device=auto a job that fails to get ready on the GPU, for whatever reason, is tried on the CPU."""
    try:
        return _compiled(config, problem, threads, folder, warn)
    except Exception as error:
        if not resources.prefers_gpu(config, defaults.is_live(problem)):
            raise
        reason = str(error).partition("\n")[0].removesuffix(".")
    folder.read()
    trainer = _compiled(replace(config, device="cpu"), problem, threads, folder, warn)
    warn(f"Running on the CPU, since the GPU cannot run this job fused: {reason}.")
    return trainer


def _compiled(config: Config, problem: Problem, threads: int, folder: RunFolder, warn: Say) -> Trainer:
    with ExitStack() as on_failure:
        trainer = on_failure.enter_context(closing(setup.trainer(config, problem, threads)))
        folder.describe(trainer.config, problem)
        folder.restore(trainer)
        trainer.compile(warn)
        on_failure.pop_all()
    return trainer


def finish(launch: Launch, say: Say, warn: Say, progress: bool = False) -> Result:
    """Run one job of several, unless it has been done."""
    if launch.resume and not launch.out and (launch.resume / "summary.json").exists():  # which is written last
        result = load(launch.resume)
        wanted = {key: value for key, value in launch.config.plain().items() if key != "threads"}
        if result.finished and all(result.config.get(key, value) == value for key, value in wanted.items()):
            return result
    return run(launch, say, warn, progress)


def recover(launch: Launch) -> Result:
    """What a checkpoint holds, as an unfinished result. Nothing is written."""
    launch = _past_its_start(launch._replace(config=replace(launch.config, device="cpu")))
    folder = RunFolder(launch)
    folder.read()
    with (
        _prepared(launch, folder) as (problem, threads),
        closing(setup.trainer(launch.config, problem, threads)) as trainer,
    ):
        folder.describe(trainer.config, problem)
        folder.restore(trainer)
        return replace(trainer.result(finished=False), folder=launch.resume)


def _past_its_start(launch: Launch) -> Launch:
    """A checkpoint replaces the table that a run began with, so the source of that may have gone."""
    if launch.config.init is None or not (launch.resume and (launch.resume / CHECKPOINT).exists()):
        return launch
    return launch._replace(config=replace(launch.config, init=earlier.Start(launch.config.plain()["init"])))


@contextmanager
def _prepared(launch: Launch, folder: RunFolder) -> Iterator[tuple[Problem, int]]:
    """The problem, and how many threads to train it with."""
    config = launch.config
    with isolated(config) as threads:
        env = replace(config.env, model="live") if folder.was_live() else config.env
        yield envs.load(env, config.seed), threads


@contextmanager
def isolated(config: Config) -> Iterator[int]:
    """The conditions under which environments are made and stepped. Yields how many threads to use."""
    with _ONE_AT_A_TIME, _within_memory(), _plain_torch() as threads, seeded_globals(config.seed):
        yield config.threads or threads


def _train(trainer: Trainer, folder: RunFolder, progress: bool) -> Result:
    with Signals() as signals:
        try:
            _advance(trainer, folder, signals, progress)
            unsaved = _last_checkpoint(trainer, folder)
            result = trainer.result(finished=True)
        except BaseException as error:
            _rescue(error, trainer, folder)
            raise
        if unsaved:
            _hand_over(unsaved, result, folder, trainer)
            raise unsaved
        result = _deliver(result, folder, trainer)
    if signals.stop:  # it came too late to stop this job, but must stop whatever follows
        late = Interrupted("Stopped, just as the job finished.")
        _hand_over(late, result, folder, trainer)
        raise late
    return result


def _advance(trainer: Trainer, folder: RunFolder, signals: Signals, progress: bool) -> None:
    form = "{percentage:3.0f}% {bar} {elapsed}, {remaining} left"
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules  # a notebook redraws a line, as a terminal does
    with tqdm(total=1.0, disable=not (progress and is_watched), leave=False, bar_format=form) as bar:
        for _ in trainer.run():
            if not bar.disable:
                bar.update(min(trainer.done(), 1) - bar.n)
            folder.log(trainer, lazily=True)
            if signals.stop:
                folder.checkpoint(trainer)
                raise Interrupted("Stopped.")
            if signals.waiting or folder.checkpoint_due():
                folder.checkpoint(trainer)
                folder.keep(trainer.result(finished=False))  # so that after a kill, loading needs none of the code
                signals.pass_on()


def _last_checkpoint(trainer: Trainer, folder: RunFolder) -> WriteError | None:
    """Its failure is no reason to leave the runs ungraded."""
    try:
        if trainer.config.checkpoint_every is not None and not isinstance(folder, SpareFolder):
            folder.checkpoint(trainer)
    except WriteError as error:
        return error
    return None


def _deliver(result: Result, folder: RunFolder, trainer: Trainer | None = None) -> Result:
    if isinstance(folder, SpareFolder):
        folder.discard()
        return result
    try:
        folder.keep(result)
        folder.show(result, trainer)
    except BaseException as error:
        _hand_over(error, result, folder, None)
        raise
    return replace(result, folder=folder.path)


def _rescue(error: BaseException, trainer: Trainer, folder: RunFolder) -> None:
    """Keep what was learned, unless a plain mistake showed at once. A failure here must not hide the first."""
    if isinstance(error, UserError) and not isinstance(error, WriteError) and not trainer.has_learned():
        return
    with suppress(Exception):
        if not trainer.is_finite():
            return
        result = trainer.result(finished=False)
        # Amid a slice the counters lag the tables, so the last checkpoint stays. A live run resumes inexactly anyway.
        if trainer.live and folder.path and not isinstance(error, Interrupted | WriteError):
            with suppress(WriteError):
                folder.checkpoint(trainer, failed=isinstance(error, Exception))
        _hand_over(error, result, folder, trainer)


def _hand_over(error: BaseException, result: Result, folder: RunFolder, trainer: Trainer | None) -> None:
    """Put the result on the exception and, if it can be done, on a disk. Say where."""
    global last_stopped
    last_stopped = error.result = result  # type: ignore[attr-defined]
    where = folder.path
    if where:
        try:
            folder.keep(result)
            with suppress(Exception):  # the error at hand is the one to report
                if trainer:
                    folder.show(result, trainer)
        except WriteError:
            where = set_aside(result)
    if where:
        last_stopped = error.result = replace(result, folder=where)  # type: ignore[attr-defined]
        error.add_note(f"What was learned is in {where}")
    if isinstance(folder, SpareFolder) or where != folder.path:
        error.add_note("rltorch.load() returns what was learned. So does this exception's .result.")
    if folder.path and (folder.path / CHECKPOINT).exists():
        error.add_note(f"Continue with {printable('resume', folder.path)}")


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not out_of_memory(error):
            raise
        clear = UserError(
            "The job needs more memory than this process may use. "
            "Use fewer seeds, settings, num_envs or episodes, or split it with -m seed=0,1,2."
        )
        vars(clear).update(vars(error))  # its result and notes
        raise clear from error


@contextmanager
def _plain_torch() -> Iterator[int]:
    """One thread, since small operations crawl when PyTorch's pool shares cores with ours. Yields the pool's size."""
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float32)
    try:
        with torch.no_grad():
            yield threads
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(dtype)
