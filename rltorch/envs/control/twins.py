"""Telling when a Gymnasium environment is a classic control task that its twin can stand in for."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from gymnasium import wrappers

from rltorch.config.schema import Env
from rltorch.envs.control.acrobot import Acrobot
from rltorch.envs.control.cartpole import CartPole
from rltorch.envs.control.classic import Classic
from rltorch.envs.control.mountain_car import MountainCar
from rltorch.envs.control.pendulum import Pendulum
from rltorch.envs.gym.wrapping import OBSERVERS, is_intact, layers
from rltorch.fuse.rng import Draws, Random

TWINS = {f"gymnasium.envs.classic_control.{twin.original}": twin for twin in (Acrobot, CartPole, MountainCar, Pendulum)}
# What `make`, `reset`, `step` and `render` leave on an environment, and the next episode does not depend on.
PASSING = {"spec", "_np_random", "_np_random_seed", "state", "steps_beyond_terminated", "last_u"}
PASSING |= {"render_mode", "screen", "surf", "clock", "isopen"}
STEPS = 50  # of the real environment, which the twin must predict


def listed(value: Any) -> Any:
    """A class's default, as its key would hold it."""
    return np.asarray(value, dtype=object).tolist()


def with_defaults(config: Env, env: Any) -> Env:
    """A task's own bins serve wherever its spaces are unchanged, however it is stepped."""
    twin = next(filter(None, map(_twin_class, type(env.unwrapped).__mro__)), None)
    if twin and config.action_bins is None and env.action_space == twin.action_space:
        config = replace(config, action_bins=twin.action_bins)
    if twin is None or env.observation_space != twin.observation_space:
        return config
    ranges = {key: listed(getattr(twin, key)) for key in ("low", "high") if getattr(config, key) is None}
    if config.bins is None:
        return replace(config, bins=listed(twin.bins), **ranges)
    for key, defaults in ranges.items():  # bins of the user's own span the space, as far as that has bounds
        bounds = zip(defaults or (), getattr(env.observation_space, key), strict=False)
        ranges[key] = [default if math.isinf(bound) else None for default, bound in bounds] or None
    return replace(config, **ranges)


def twin_of(config: Env, env: Any) -> Classic | None:
    """None unless every way in which the environment departs from Gymnasium's own is one that the twin honours."""
    *outer, core = layers(env)
    kind = _twin_class(type(core))
    if kind is None or config.model != "auto" or config.action_mask or core.render_mode == "human":
        return None
    if not all(is_intact(layer, (*OBSERVERS, wrappers.TimeLimit)) for layer in outer):
        return None
    if (env.observation_space, env.action_space) != (kind.observation_space, kind.action_space):
        return None
    arguments, options = [getattr(core, name, None) for name in kind.honours], config.options or {}
    numeric = all(isinstance(value, Real) for value in (*arguments, *options.values()))
    if not numeric or options.keys() - kind.options or _is_altered(core, kind):
        return None
    twin = kind(*arguments, **options)
    return twin if _predicts(twin, core, options) else None


def _twin_class(kind: type) -> type[Classic] | None:
    return TWINS.get(f"{kind.__module__}.{kind.__name__}")


def _is_altered(core: Any, twin: type[Classic]) -> bool:
    kind = type(core)
    if any(method.__code__.co_filename != kind.__init__.__code__.co_filename for method in (kind.reset, kind.step)):
        return True
    own, fresh = vars(core), vars(kind())
    names = (own.keys() | fresh.keys()) - PASSING - {*twin.honours}
    return not all(name in own and name in fresh and np.array_equal(own[name], fresh[name]) for name in names)


def _predicts(twin: Classic, core: Any, options: dict[str, Any]) -> bool:
    """This catches what no attribute of the instance shows: a change to the class, or in a later Gymnasium."""
    core.action_space.seed(0)
    states, actions, outcomes, terminated = [], [], [], True
    for step in range(STEPS):
        if terminated:
            core.reset(seed=step, options=options)
        states.append(np.array(core.state, dtype=np.float32))
        actions.append(core.action_space.sample())
        observation, reward, terminated, *_ = core.step(actions[-1])
        outcomes.append([*observation, reward, terminated])

    state, action = torch.tensor(np.array(states)).unbind(1), torch.tensor(np.array(actions))
    state, *others = twin.step(state, action, Random(Draws(torch.arange(STEPS, dtype=torch.int32))))
    predicted = np.column_stack(np.broadcast_arrays(*twin.observe(state), *others))
    return np.allclose(predicted, outcomes, rtol=1e-5, atol=1e-5)
