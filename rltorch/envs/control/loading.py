"""From `env.id` to a problem: as tensor dynamics where there are any, and else as Gymnasium's."""

import hashlib
import inspect
from contextlib import closing
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import gymnasium
import torch

from rltorch import fuse
from rltorch.config import imports
from rltorch.config.schema import Env
from rltorch.envs.control import action_bins, twins
from rltorch.envs.control.dynamics import FAULT, SAMPLE, Dynamics, TensorProblem
from rltorch.envs.control.environment import Environment
from rltorch.envs.gym import gym_spaces, loading, making
from rltorch.envs.gym.instance import seeded_globals
from rltorch.envs.problem import Problem
from rltorch.errors import UserError
from rltorch.exact.mdp import check_size
from rltorch.fuse import rng
from rltorch.fuse.trees import tree_map

TRIAL_STEPS = 50
DEFAULTS = ("time_limit", "bins", "low", "high", "action_bins")
METHODS = {"reset": ["random"], "step": ["state", "action", "random"], "observe": ["state"], "legal": ["state"]}


def load(config: Env, seed: int) -> Problem:
    with seeded_globals(seed), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)  # an Environment may draw its constants as it is made
        made = _sample(config, seed)
    if isinstance(made, Environment):
        return own_problem(config, made)
    if not isinstance(made, gymnasium.Env):
        return loading.load(config, seed)
    with closing(made):
        config = twins.with_defaults(config, made)
        twin = twins.twin_of(config, made)
    if twin:
        config = replace(config, model="live")  # it is then the same problem, with the same identity
    space = getattr(made, "action_space", None)
    if space is not None and (config.action_bins is not None or action_bins.is_continuous(space)):
        problem = action_bins.gym_problem(config, seed, space)
    else:
        problem = loading.load(config, seed)
    if twin is None:
        return problem
    about: dict[str, Any] = vars(problem) | {"why": "its equations are built in"}
    return TensorProblem(**about, environment=twin, whole_rewards=twin.whole_rewards)


def _sample(config: Env, seed: int) -> Any:
    """One of whatever `env.id` makes. None for a task that is known to need nothing from here."""
    make, source = making.factory(config, seed), config.id
    if isinstance(source, str):
        module, _, name = source.rpartition(":")
        if module and name.isidentifier() and name not in gymnasium.registry:
            source = imports.load(module, name, "env.id")
        elif name in gymnasium.registry and "toy_text" in str(gymnasium.registry[name].entry_point):
            return None if config.action_bins is None else make()
    return source(**config.kwargs) if callable(source) else make()


def own_problem(config: Env, env: Environment) -> TensorProblem:
    name = type(env).__name__
    _check_class(name, env)
    _check_keys(name, config)
    unset = {key: getattr(env, key) for key in DEFAULTS if getattr(config, key) is None}
    config = replace(config, **{key: twins.listed(value) for key, value in unset.items()})
    observations = gym_spaces.observation_space(env.observation_space, config)
    actions = action_bins.actions(env.action_space, config.action_bins)
    check_size(observations.size, actions.size)

    why = "it is an rltorch.Environment"
    problem = TensorProblem(name, "", observations, actions, config.time_limit, why=why, environment=env)
    with seeded_globals(0):
        dynamics = Dynamics(problem, torch.device("cpu"))
        play = _checksum(dynamics)
    if config.action_mask and not dynamics.masked:
        raise UserError(f"env.action_mask=true, but {name} has no legal(state). Write one, or remove the key.")
    attributes = sorted((key, value) for key, value in vars(env).items() if isinstance(value, Real | str))
    identity = f"{name} {attributes}, {observations}, {actions}, time limit {config.time_limit}, play {play}"
    return replace(problem, identity=identity, masked=dynamics.masked)


def _check_class(name: str, env: Environment) -> None:
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            raise UserError(f"{name} must set {space} to one of gymnasium.spaces.")
    for method, arguments in METHODS.items():
        wanted = f"{name} needs {method}(self, {', '.join(arguments)})."
        if method in ("reset", "step") and getattr(type(env), method) is getattr(Environment, method):
            raise UserError(wanted)
        try:
            inspect.signature(getattr(env, method)).bind(*arguments)
        except TypeError:
            raise UserError(wanted) from None
    if env.time_limit is not None and not (isinstance(env.time_limit, int) and env.time_limit > 0):
        raise UserError(f"{name}.time_limit is {env.time_limit}. It must be a whole number above 0, or None.")


def _check_keys(name: str, config: Env) -> None:
    if config.options:
        raise UserError(f"{name} is an rltorch.Environment, whose reset takes no env.options. Use +env.kwargs.NAME=.")
    if config.model != "auto":
        raise UserError(f"{name} is an rltorch.Environment, which is stepped as tensors. Remove env.model.")


def _checksum(dynamics: Dynamics) -> str:
    """Of a little random play. It tells apart environments of one name, as a class is before and after an edit."""
    lanes = torch.arange(SAMPLE)
    stream, age = rng.Stream.of(rng.identity(0, lanes, lanes)), torch.zeros(SAMPLE, dtype=torch.int32)
    position, digest = dynamics.start(stream.at(~age)), hashlib.sha256()
    for step in range(TRIAL_STEPS):
        draws, legal = stream.at(torch.full_like(age, step)), dynamics.legal(position)
        random = rng.Random(draws, rng.Purpose.ACTION)
        action = random.integer(dynamics.problem.actions.size) if legal is None else random.choice(legal)
        move = dynamics.step(position, action, draws)
        outcome = position.state.tolist(), move.terminated.tolist(), f"{move.reward.double().sum():.4g}"
        digest.update(repr(outcome).encode())

        position, age = move.arrived, age + 1
        if (over := move.terminated | (age == (dynamics.problem.time_limit or 0))).any():
            fresh = dynamics.start(draws, position.hidden[FAULT])
            position, age = tree_map(partial(fuse.select, over), fresh, position), torch.where(over, 0, age)
        dynamics.check(position)
    return digest.hexdigest()[:8]
