"""Filling in the keys that depend on the environment."""

import math
from dataclasses import replace

from rltorch import exact
from rltorch.config.checks import MAX_STEPS
from rltorch.config.schema import Config
from rltorch.envs.control.dynamics import TensorProblem
from rltorch.envs.problem import Problem

STEPS, STEPS_A_COPY = 1_000_000, 5_000
LIVE_STEPS = 3_200_000  # over all runs
HORIZON = 1000


def resolve(config: Config, problem: Problem) -> Config:
    """The config with none of our keys left to choose. Resolving it again changes nothing."""
    mdp, explore = problem.mdp, config.explore
    longest_route = int(exact.reachable(mdp).sum()) if mdp and mdp.deterministic else 0
    config = replace(config, horizon=config.horizon or problem.time_limit or max(HORIZON, longest_route))
    if config.algo.code is None:
        return config
    steps = None if config.episodes else config.steps or _steps(config, problem)
    if explore.decay == "linear":
        explore = replace(explore, until=explore.until or math.ceil(0.8 * (steps or config.episodes or 0)))
    return replace(config, explore=explore, steps=steps)


def _steps(config: Config, problem: Problem) -> int:
    if is_live(problem):
        return max(min(LIVE_STEPS // (config.seeds * len(config.settings())), STEPS), 10 * config.num_envs)
    return min(max(STEPS, STEPS_A_COPY * config.num_envs), MAX_STEPS)


def is_live(problem: Problem) -> bool:
    """Whether real copies are stepped, for want of both a model and tensor dynamics."""
    return problem.mdp is None and not isinstance(problem, TensorProblem)
