"""One job from start to finish: set it up, train it, and keep what it learned."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import torch
from tqdm import tqdm

from rltorch import envs
from rltorch.config.compose import Launch
from rltorch.envs.gym.instance import seeded_globals
from rltorch.envs.problem import Problem
from rltorch.errors import Interrupted, UserError
from rltorch.results.result import Result
from rltorch.results.storage import WriteError
from rltorch.training import setup
from rltorch.training.folder import RunFolder
from rltorch.training.trainer import Trainer

Say = Callable[[str], None]


def run(launch: Launch, say: Say, warn: Say, progress: bool = False) -> Result:
    """`say` gets what a user may like to know, and `warn` what they should."""
    with ExitStack() as stack:
        threads = launch.config.threads or torch.get_num_threads()
        stack.enter_context(_plain_torch())
        stack.enter_context(seeded_globals(launch.config.seed))
        problem = envs.load(launch.config.env, launch.config.seed)
        if launch.config.algo.code is None:
            config, result = setup.solved(launch.config, problem)
            folder = RunFolder(launch, config, problem) if launch.out or launch.resume else None
            if folder:
                with folder:
                    folder.write(result)
        else:
            trainer = stack.enter_context(closing(setup.trainer(launch.config, problem, threads)))
            folder = RunFolder(launch, trainer.config, problem) if launch.out or launch.resume else None
            if folder:
                folder.restore(trainer)
            trainer.compile(warn)
            if folder:
                stack.enter_context(folder)
            say(setup.introduction(trainer))
            for line in setup.advice(trainer):
                warn(line)
            result = _train(trainer, problem, folder, progress)
        return replace(result, folder=folder.path if folder else None)


def _train(trainer: Trainer, problem: Problem, folder: RunFolder | None, progress: bool) -> Result:
    try:
        _advance(trainer, folder, progress)
        learned = trainer.result(finished=True)
    except Exception as error:
        # If a live environment has failed, keep what was learned, unless a plain mistake showed at once.
        worth_keeping = trainer.has_learned() or not isinstance(error, UserError)
        sound = not isinstance(error, WriteError) and trainer.is_finite()
        if problem.mdp is None and worth_keeping and sound:
            error.result = learned = trainer.result(finished=False)  # type: ignore[attr-defined]
            where = f"{folder.path}. Continue with resume={folder.path}" if folder else "this exception's .result."
            error.add_note(f"What was learned is in {where}")
            if folder:
                folder.checkpoint(trainer, failed=True)
                folder.write(learned, trainer)
        raise
    if folder:
        folder.write(learned, trainer)
    return learned


def _advance(trainer: Trainer, folder: RunFolder | None, progress: bool) -> None:
    stop, form = threading.Event(), "{percentage:3.0f}% {bar} {elapsed}, {remaining} left"
    bar = tqdm(total=1.0, disable=None if progress else True, leave=False, bar_format=form)
    with bar, _deferring_signals(stop, active=folder is not None):
        for _ in trainer.run():
            if not bar.disable:
                bar.update(min(trainer.done(), 1) - bar.n)
            if folder is None:
                continue
            folder.log(trainer, lazily=True)
            if stop.is_set() or folder.checkpoint_due():
                folder.checkpoint(trainer)
            if stop.is_set():
                folder.log(trainer)
                raise Interrupted(f"Stopped and saved. Continue with resume={folder.path}")
        if folder and trainer.config.checkpoint_every is not None:
            folder.checkpoint(trainer)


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
