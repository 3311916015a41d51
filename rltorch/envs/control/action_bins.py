"""Continuous actions as a few evenly spaced choices."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformAction

from rltorch.config import imports
from rltorch.config.schema import Env
from rltorch.envs.gym import gym_spaces, loading, making
from rltorch.envs.problem import Problem
from rltorch.envs.spaces import Bins, Product, Space
from rltorch.errors import NeedsActionBins, UserError


def is_continuous(space: Any) -> bool:
    return isinstance(space, Box) and np.issubdtype(space.dtype, np.floating)


def actions(space: gymnasium.Space[Any], bins: Any) -> Space:
    """The choices of each float run from its lower bound to its upper, both included."""
    if not is_continuous(space):
        if bins is not None:
            raise UserError(f"env.action_bins is for a Box of floats, and the actions are {space}. Remove it.")
        return gym_spaces.action_space(space)
    assert isinstance(space, Box)
    if not space.is_bounded():
        raise NeedsActionBins(f"The actions are continuous and unbounded: {space}. Give the Box finite bounds.")
    if bins is None:
        raise NeedsActionBins(
            f"The actions are continuous: {space}. Set env.action_bins=5, or a list with one for each."
        )
    counts = list(bins) if isinstance(bins, list | tuple) else [bins] * space.low.size
    if len(counts) != space.low.size or not all(isinstance(n, int) and n > 0 for n in counts):
        raise UserError(f"env.action_bins={bins} must be a whole number above 0, or a list of {space.low.size}.")
    parts: list[Space] = []
    for n, low, high in zip(counts, space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True):
        margin = (high - low) / (n - 1) / 2 if n > 1 else 0  # a choice is the middle of its bin
        parts.append(Bins(n, low - margin, high + margin))
    return Product(parts, shape=list(space.shape))


def gym_problem(config: Env, seed: int, space: gymnasium.Space[Any]) -> Problem:
    """A Gymnasium environment with actions from this space, loaded as one whose actions are their numbers."""
    choices, make = actions(space, config.action_bins), making.factory(config, seed)

    def numbered(**_: Any) -> Any:
        return TransformAction(_fitted(make), choices.value, Discrete(choices.size))

    name = imports.name_of(config.id)
    module, _, numbered.__name__ = name.rpartition(".")
    numbered.__module__ = module or "gymnasium"
    problem = loading.load(replace(config, id=numbered), seed)
    real = problem.make and partial(_fitted, make)
    return replace(problem, name=name, identity=f"{problem.identity}, actions {choices}", actions=choices, make=real)


def _fitted(make: Callable[[], Any]) -> Any:
    """The environment, taking actions in float64 too."""
    env = make()
    return TransformAction(env, partial(_into, env.action_space), env.action_space)


def _into(space: Box, action: np.ndarray) -> np.ndarray:
    return action.clip(space.low, space.high).astype(space.dtype)
