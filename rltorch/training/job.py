"""One job from start to finish: set it up, train it, and keep what it learned."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from tqdm import tqdm

from rltorch import envs, exact
from rltorch.config.compose import Launch
from rltorch.config.schema import SOLVERS, Config
from rltorch.envs.gym.instance import seeded_globals
from rltorch.envs.gym.live import LiveEnv
from rltorch.envs.problem import Problem
from rltorch.errors import Interrupted, UserError
from rltorch.fuse import Loop
from rltorch.metrics.grading import ExactGrader, LiveGrader
from rltorch.results.result import Result
from rltorch.results.storage import WriteError
from rltorch.training import assemble, outcome, sizing
from rltorch.training.folder import RunFolder
from rltorch.training.monitor import Monitor
from rltorch.training.trainer import Trainer

Say = Callable[[str], None]


def run(launch: Launch, say: Say, warn: Say, progress: bool = False) -> Result:
    """`say` gets what a user may like to know, and `warn` what they should."""
    with ExitStack() as stack:
        threads = launch.config.threads or torch.get_num_threads()
        stack.enter_context(_plain_torch())
        stack.enter_context(seeded_globals(launch.config.seed))
        problem = envs.load(launch.config.env, launch.config.seed)
        config = sizing.resolve(launch.config, problem)
        device = sizing.device_for(config, problem)
        folder = RunFolder(launch, config, problem) if launch.out or launch.resume else None
        if config.algo.name in SOLVERS:
            result = _solve(config, problem, folder)
        else:
            sizing.check_memory(config, problem, device)
            trainer = _trainer(config, problem, device, threads, stack)
            if folder:
                folder.restore(trainer)
            began = time.perf_counter()
            loop = assemble.loop(trainer.learner, threads, warn)
            trainer.seconds += time.perf_counter() - began
            if folder:
                stack.enter_context(folder)
            say(_introduction(config, problem))
            for line in sizing.advice(config, problem):
                warn(line)
            result = _train(trainer, problem, loop, folder, progress)
        return replace(result, folder=folder.path if folder else None)


def _optima(config: Config, problem: Problem) -> list[exact.Solution]:
    method = exact.value_iteration if config.algo.name == "value_iteration" else exact.policy_iteration
    solve = cache(partial(method, problem.mdp)) if problem.mdp else None
    return [solve(setting["gamma"]) for setting in config.settings()] if solve else []


def _solve(config: Config, problem: Problem, folder: RunFolder | None) -> Result:
    assert problem.mdp is not None
    began, optima = time.perf_counter(), _optima(config, problem)
    seconds = time.perf_counter() - began
    result = outcome.of_solver(config, problem, ExactGrader(config, problem.mdp, optima, None), seconds)
    if folder:
        with folder:
            folder.write(result)
    return result


def _trainer(config: Config, problem: Problem, device: torch.device, threads: int, stack: ExitStack) -> Trainer:
    optima = _optima(config, problem)
    policies = assemble.fixed_policies(config, problem, optima)
    learner = assemble.learner(config, problem, device, policies)
    if problem.mdp:
        monitor = Monitor(learner, ExactGrader(config, problem.mdp, optima, policies), problem.mdp.legal, threads)
    else:
        assert isinstance(learner.env, LiveEnv)
        grader = LiveGrader(config, problem)
        stack.callback(learner.env.close)
        stack.callback(grader.env.env.close)
        monitor = Monitor(learner, grader, learner.env.known_legal)
    learner.begin()
    return Trainer(learner, monitor)


def _train(trainer: Trainer, problem: Problem, loop: Loop, folder: RunFolder | None, progress: bool) -> Result:
    def result(finished: bool) -> Result:
        facts = {"backend": loop.backend, "train_seconds": trainer.seconds}
        return outcome.of_learner(problem, trainer.monitor, finished, **facts)

    try:
        _advance(trainer, loop, folder, progress)
        learned = result(finished=True)
    except Exception as error:
        # If a live environment has failed, keep what was learned, unless a plain mistake showed at once.
        worth_keeping = trainer.monitor.points or not isinstance(error, UserError)
        sound = not isinstance(error, WriteError) and trainer.learner.table.values.isfinite().all()
        if problem.mdp is None and worth_keeping and sound:
            error.result = learned = result(finished=False)  # type: ignore[attr-defined]
            where = f"{folder.path}. Continue with resume={folder.path}" if folder else "this exception's .result."
            error.add_note(f"What was learned is in {where}")
            if folder:
                folder.checkpoint(trainer, failed=True)
                folder.write(learned, trainer.monitor)
        raise
    if folder:
        folder.write(learned, trainer.monitor)
    return learned


def _advance(trainer: Trainer, loop: Loop, folder: RunFolder | None, progress: bool) -> None:
    stop, form = threading.Event(), "{percentage:3.0f}% {bar} {elapsed}, {remaining} left"
    bar = tqdm(total=1.0, disable=None if progress else True, leave=False, bar_format=form)
    with bar, _deferring_signals(stop, active=folder is not None):
        for _ in trainer.run(loop):
            if not bar.disable:
                bar.update(min(trainer.done(), 1) - bar.n)
            if folder is None:
                continue
            folder.log(trainer.monitor, lazily=True)
            if stop.is_set() or folder.checkpoint_due():
                folder.checkpoint(trainer)
            if stop.is_set():
                folder.log(trainer.monitor)
                raise Interrupted(f"Stopped and saved. Continue with resume={folder.path}")
        if folder and trainer.config.checkpoint_every is not None:
            folder.checkpoint(trainer)


def _introduction(config: Config, problem: Problem) -> str:
    settings, budget = (
        len(config.settings()),
        f"{config.steps:,} steps" if config.steps else f"{config.episodes:,} episodes",
    )
    size = f"{settings:,} settings x " * (settings > 1) + f"{config.seeds:,} seeds x {budget}"
    how = "as tensors" if problem.mdp else "live"
    return f"{outcome.label_of(config)} on {problem.name}, {size}. Stepped {how}: {problem.why}."


@contextmanager
def _plain_torch() -> Iterator[None]:
    """One thread, since small operations crawl when PyTorch's pool shares cores with ours. float32 by default."""
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float32)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(dtype)


@contextmanager
def _deferring_signals(stop: threading.Event, active: bool) -> Iterator[None]:
    """A first Ctrl-C or SIGTERM sets `stop`. A second Ctrl-C interrupts at once."""

    def handle(number: int, _: Any) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    numbers = (
        (signal.SIGINT, signal.SIGTERM) if active and threading.current_thread() is threading.main_thread() else ()
    )
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
