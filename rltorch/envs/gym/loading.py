"""Gymnasium environments: making them, and deciding whether a table can stand in for them."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.toy_text import BlackjackEnv, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from rltorch.config import imports
from rltorch.config.schema import Env
from rltorch.envs.finite import blackjack
from rltorch.envs.gym import gym_spaces, gym_table, probe
from rltorch.envs.problem import Layout, Problem
from rltorch.errors import UserError
from rltorch.exact.mdp import check_size

KNOWN = (TaxiEnv, FrozenLakeEnv, CliffWalkingEnv, BlackjackEnv)
HARMLESS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics)


def load(config: Env, seed: int) -> Problem:
    make = _factory(config, seed)
    env = make()
    try:
        return _describe(config, seed, make, env)
    finally:
        env.close()


def _describe(config: Env, seed: int, make: Callable[[], Any], env: Any) -> Problem:
    name, core = imports.name_of(config.id), env.unwrapped
    if not hasattr(env, "observation_space") or not hasattr(env, "action_space"):
        raise UserError(f"{name} must set observation_space and action_space in __init__.")
    actions, observations = (
        gym_spaces.action_space(env.action_space),
        gym_spaces.observation_space(env.observation_space, config),
    )
    check_size(observations.size, actions.size)
    limit = min(
        (layer._max_episode_steps for layer in _layers(env) if isinstance(layer, wrappers.TimeLimit)),
        default=config.time_limit,
    )
    if callable(config.id) and isinstance(core, FrozenLakeEnv) and not np.array_equal(core.desc, make().unwrapped.desc):
        raise UserError(
            f"{name} draws a new lake on every call, and a table needs one problem. Draw the map once, outside it."
        )

    arguments = [*sorted(_kwargs(config, seed).items()), *imports.bound_values(config.id)]
    source = name if isinstance(config.id, str) else env
    identity = f"{source} {arguments}, {observations}, masks {config.action_mask}, time limit {limit}"
    doubt = _doubt(env)
    problem = Problem(
        name, identity, observations, actions, limit, layout=_layout(core, observations.size, actions.size)
    )
    live = replace(problem, make=make, masked=config.action_mask)
    if doubt:
        identity += f", play {probe.checksum(live)}"
    if config.model == "live" or (doubt and config.model == "auto"):
        return replace(live, identity=identity, why="env.model=live" if config.model == "live" else doubt)

    if isinstance(core, BlackjackEnv):
        if config.action_mask:
            raise UserError(f"env.action_mask=true, but {name} reports no action mask. Remove it.")
        mdp = blackjack.model(core.natural, core.sab)
    else:
        mdp = gym_table.read(env, problem, config.action_mask)
    if doubt:
        gym_table.check(env, problem, mdp)
    mdp.time_limit = limit
    why = (
        f"env.model=table, and {gym_table.PROBE_STEPS:,} real steps agree with it"
        if doubt
        else "its dynamics are known to be its table"
    )
    return replace(
        problem,
        mdp=mdp,
        why=why,
        identity=mdp.fingerprint() + f", time limit {limit}" if callable(config.id) else identity,
    )


def _kwargs(config: Env, seed: int) -> dict[str, Any]:
    """`map_name=None` would draw a new lake for every copy, so draw one for all."""
    kwargs = config.kwargs
    if "FrozenLake" in str(config.id) and kwargs.get("map_name", "") is None and not kwargs.get("desc"):
        return kwargs | {"desc": generate_random_map(seed=seed)}
    return kwargs


def _factory(config: Env, seed: int) -> Callable[[], Any]:
    source, kwargs, name = config.id, _kwargs(config, seed), imports.name_of(config.id)
    if isinstance(source, str) and ":" in source:
        module, _, source = source.partition(":")
        imports.load(module, None, "env.id")
        if source.isidentifier() and source not in gymnasium.registry:
            source = imports.load(module, source, "env.id")
    if callable(source):
        try:
            inspect.signature(source).bind(**kwargs)
        except TypeError as error:
            raise UserError(f"Cannot make {name}: {error}. Set its arguments with +env.kwargs.NAME=VALUE.") from None

    def make() -> Any:
        env = source(**kwargs) if callable(source) else _make_registered(source, kwargs)
        if not isinstance(env, gymnasium.Env):
            raise UserError(
                f"{name} gave a {type(env).__name__}. It must give one instance of a subclass of gymnasium.Env."
            )
        for layer in _layers(env):
            if config.time_limit and isinstance(layer, wrappers.TimeLimit):
                layer._max_episode_steps = config.time_limit
        return env

    return make


def _make_registered(name: str, kwargs: dict[str, Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(name, **{"disable_env_checker": True, **kwargs})
    except gymnasium.error.Error as error:
        hint = (
            " For an id from another package, write env.id=package:Name-v0."
            if isinstance(error, gymnasium.error.UnregisteredEnv)
            else ""
        )
        raise UserError(f"env.id={name}: {' '.join(str(error).split())}{hint}") from None
    except (TypeError, ValueError, LookupError) as error:
        builtin = str(getattr(gymnasium.registry.get(name), "entry_point", "")).startswith("gymnasium.")
        if not kwargs or not (builtin or "unexpected keyword" in str(error)):
            raise
        raise UserError(
            f"{name} does not accept env.kwargs={kwargs}: {str(error).split(' was raised')[0][:150]}"
        ) from None


def _layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from _layers(env.env)


def _doubt(env: Any) -> str:
    """Why the table might not be the real dynamics. Empty if it is known to be."""
    *outer, core = _layers(env)
    known = next((kind for kind in KNOWN if isinstance(core, kind)), None)
    if known is None:
        return "nothing shows that its P is what its step does" if hasattr(core, "P") else "it has no transition table"
    for layer in outer:
        if type(layer) not in HARMLESS or {"step", "reset"} & vars(layer).keys():
            return f"the wrapper {type(layer).__name__} may change what it does"
    for method in ("step", "reset"):
        if getattr(getattr(core, method), "__func__", None) is not getattr(known, method):
            return f"{type(core).__name__} has its own {method}"
    return "its P leaves out fickle_passenger" if getattr(core, "fickle_passenger", False) else ""


def _layout(core: Any, states: int, actions: int) -> Layout | None:
    if isinstance(core, FrozenLakeEnv) and (states, actions) == (np.size(core.desc), 4):
        return Layout.of_map([row.tobytes().decode() for row in np.asarray(core.desc)], "<v>^", walls="")
    if isinstance(core, CliffWalkingEnv) and (states, actions) == (48, 4):
        return Layout.of_map(["." * 12] * 3 + ["S" + "X" * 10 + "G"], "^>v<")
    if isinstance(core, TaxiEnv) and (states, actions) == (500, 6):
        trips = [(p, (p + 1) % 4) for p in range(4)] + [(4, d) for d in range(4)]
        grids = [[[int(core.encode(row, column, *trip)) for column in range(5)] for row in range(5)] for trip in trips]
        titles = [f"fetch at {'RGYB'[p]}, for {'RGYB'[d]}" if p < 4 else f"carry to {'RGYB'[d]}" for p, d in trips]
        return Layout(grids, list("v^><PD"), titles=titles)
    return blackjack.layout() if isinstance(core, BlackjackEnv) and (states, actions) == (blackjack.STATES, 2) else None
