"""Playing episodes without learning: in a model or tensor dynamics all at once, or in a real environment."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rltorch import fuse
from rltorch.envs.base import BatchEnv
from rltorch.envs.control.tensor_env import TensorEnv
from rltorch.envs.gym.instance import Instance, Mask
from rltorch.fuse import rng
from rltorch.fuse.trees import tree_map

COPY = -(2**30)  # a number that neither training nor grading draws with

Chooser = Callable[[np.ndarray, Mask], np.ndarray]  # [batch] of actions, from states and any [batch, actions] mask


def batched(env: BatchEnv, choose: Chooser, episodes: int, horizon: int, seed: int) -> Iterator[Tensor]:
    """Each step's rewards, [episodes], with NaN for the episodes that are over."""
    stream = rng.Stream.of(rng.identity(seed, torch.arange(episodes), torch.tensor(COPY)))
    zero = torch.zeros(episodes, dtype=torch.int32)
    position, playing = env.first(zero, stream.at(~zero)), torch.ones(episodes, dtype=torch.bool)
    for step in range(horizon):
        legal = env.legal(position)
        action = choose(position.state.numpy(), None if legal is None else legal.numpy())
        move = env.step(position, torch.from_numpy(action).int(), zero, stream.at(zero + step))
        arrived = tree_map(partial(fuse.select, playing), move.arrived, position)
        if isinstance(env, TensorEnv):
            env.dynamics.check(arrived)
        yield torch.where(playing, move.reward, torch.nan)

        playing = playing & ~move.terminated
        position = tree_map(partial(fuse.select, playing), arrived, position)
        if not playing.any():
            return


def real(env: Instance, choose: Chooser, start: tuple[int, Mask]) -> Iterator[float]:
    """The rewards of one episode, from what `reset` gave."""
    (state, mask), over = start, False
    while not over:
        action = choose(np.array([state]), None if mask is None else mask[None])[0]
        state, mask, reward, terminated, truncated = env.step(int(action))
        over = terminated or truncated
        yield reward


def reset_seed(seed: int) -> int:
    return int(np.random.SeedSequence([seed, -COPY]).generate_state(1)[0])
