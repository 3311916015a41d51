"""From a config and a problem to a trainer that is ready for its first step, or to an exact answer."""

import time
from collections.abc import Iterator
from functools import cache, partial

from rltorch import exact
from rltorch.config.schema import Config
from rltorch.envs.gym.live import LiveEnv
from rltorch.envs.problem import Problem
from rltorch.metrics.grading import ExactGrader, LiveGrader
from rltorch.results.result import Result
from rltorch.training import assemble, outcome, sizing
from rltorch.training.monitor import Monitor
from rltorch.training.trainer import Trainer


def _optima(config: Config, problem: Problem) -> list[exact.Solution]:
    method = exact.value_iteration if config.algo.name == "value_iteration" else exact.policy_iteration
    solve = cache(partial(method, problem.mdp)) if problem.mdp else None
    return [solve(setting["gamma"]) for setting in config.settings()] if solve else []


def solved(config: Config, problem: Problem) -> tuple[Config, Result]:
    config = sizing.resolve(config, problem)
    assert problem.mdp is not None
    began, optima = time.perf_counter(), _optima(config, problem)
    seconds = time.perf_counter() - began
    return config, outcome.of_solver(config, problem, ExactGrader(config, problem.mdp, optima, None), seconds)


def trainer(config: Config, problem: Problem, threads: int) -> Trainer:
    config = sizing.resolve(config, problem)
    device = sizing.device_for(config, problem)
    sizing.check_memory(config, problem, device)
    optima = _optima(config, problem)
    policies = assemble.fixed_policies(config, problem, optima)
    learner = assemble.learner(config, problem, device, policies)
    if problem.mdp:
        monitor = Monitor(learner, ExactGrader(config, problem.mdp, optima, policies), problem.mdp.legal, threads)
    else:
        assert isinstance(learner.env, LiveEnv)
        grader = LiveGrader(config, problem)
        monitor = Monitor(learner, grader, learner.env.known_legal)
    learner.begin()
    return Trainer(learner, monitor, problem)


def introduction(trainer: Trainer) -> str:
    config, problem = trainer.config, trainer.problem
    settings, budget = (
        len(config.settings()),
        f"{config.steps:,} steps" if config.steps else f"{config.episodes:,} episodes",
    )
    size = f"{settings:,} settings x " * (settings > 1) + f"{config.seeds:,} seeds x {budget}"
    how = "as tensors" if problem.mdp else "live"
    return f"{config.title()} on {problem.name}, {size}. Stepped {how}: {problem.why}."


def advice(trainer: Trainer) -> Iterator[str]:
    return sizing.advice(trainer.config, trainer.problem)
