"""The range of an environment's rewards, to which optimism and temperatures are scaled."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

import numpy as np
import torch

from rltorch.envs.control.dynamics import TensorProblem
from rltorch.envs.control.tensor_env import TensorEnv
from rltorch.envs.gym.instance import Instance, Mask
from rltorch.envs.problem import Problem
from rltorch.playing import episodes

COPIES, STEPS = 256, 200  # of random play in tensor dynamics
REAL_STEPS = 5_000


def reward_range(problem: Problem) -> tuple[float, float]:
    """The model's, or else what random play meets."""
    if problem.mdp:
        return float(problem.mdp.reward.min()), float(problem.mdp.reward.max())
    generator = np.random.default_rng(0)

    def at_random(states: np.ndarray, legal: Mask) -> np.ndarray:
        draws = generator.random((len(states), problem.actions.size))
        return (draws if legal is None else draws + legal).argmax(1)

    if isinstance(problem, TensorProblem):
        env, steps = TensorEnv(problem, 1, None, torch.device("cpu")), min(problem.time_limit or STEPS, STEPS)
        rewards = torch.cat([*episodes.batched(env, at_random, COPIES, steps, 0)]).numpy()
    else:
        assert problem.make is not None
        with closing(problem.make()) as made:
            rewards = np.fromiter(islice(_endless(Instance(made, problem), at_random), REAL_STEPS), float)
    return float(np.nanmin(rewards)), float(np.nanmax(rewards))


def _endless(env: Instance, choose: episodes.Chooser) -> Iterator[float]:
    yield from episodes.real(env, choose, env.reset(0))
    while True:
        yield from episodes.real(env, choose, env.reset())
