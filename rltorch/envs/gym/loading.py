"""Gymnasium environments as problems: by their known dynamics, by a discovered model, or else live."""

import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import wrappers
from gymnasium.envs.toy_text import BlackjackEnv, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from rltorch.config import imports
from rltorch.config.schema import Env
from rltorch.envs.finite import blackjack
from rltorch.envs.gym import gym_spaces, gym_table, making, probe
from rltorch.envs.gym.instance import seeded_globals
from rltorch.envs.gym.wrapping import OBSERVERS, is_intact, layers
from rltorch.envs.problem import Layout, Problem
from rltorch.envs.spaces import Numbered
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP, check_size

LOCK = threading.RLock()  # during discovery, the user's modules have substitutes in them
KNOWN = (TaxiEnv, FrozenLakeEnv, CliffWalkingEnv, BlackjackEnv)
UNREPEATABLE = (
    "Warning: one seed does not give the same results twice in {}. It reseeds itself, as random.seed(None) does, "
    "or keeps state outside the instance. Draw from self.np_random, and seed only by super().reset(seed=seed)."
)


def load(config: Env, seed: int) -> Problem:
    with LOCK:
        make = making.factory(config, seed)
        with closing(make()) as env:
            return _choose(config, _live(config, seed, make, env), env)


def _live(config: Env, seed: int, make: Callable[[], Any], env: Any) -> Problem:
    """The problem as real copies pose it."""
    name, core = imports.name_of(config.id), env.unwrapped
    if not hasattr(env, "action_space"):
        raise UserError(f"{name} must set action_space in __init__.")
    actions = gym_spaces.action_space(env.action_space)
    observations = gym_spaces.observations(getattr(env, "observation_space", None), config, actions.size)
    check_size(observations.size, actions.size)
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]
    limit = min(limits, default=config.time_limit)
    if callable(config.id) and isinstance(core, FrozenLakeEnv) and not np.array_equal(core.desc, make().unwrapped.desc):
        raise UserError(
            f"{name} draws a new lake on every call, and a table needs one problem. Draw the map once, outside it."
        )

    arguments = [*sorted(making.arguments(config, seed).items()), *imports.bound_values(config.id)]
    source = name if isinstance(config.id, str) else env
    identity = f"{source} {arguments}, {observations}, masks {config.action_mask}, time limit {limit}"
    problem = Problem(
        name,
        identity + _options(config),
        observations,
        actions,
        limit,
        make=make,
        masked=config.action_mask,
        layout=_layout(core, observations.size, actions.size),
        options=config.options or {},
    )
    if _is_known(env):
        return problem
    return replace(problem, identity=f"{problem.identity}, play {probe.checksum(problem)}")


def _options(config: Env) -> str:
    return f", options {sorted(config.options.items())}" if config.options else ""


def _choose(config: Env, live: Problem, env: Any) -> Problem:
    """The fastest way of stepping it that `env.model` allows, and that is sound."""
    known = _is_known(env)
    if config.model == "live":
        return replace(live, why="env.model=live") if known else _stay_live(live, "env.model=live")
    has_table = gym_table.has_table(env) or isinstance(env.unwrapped, BlackjackEnv)
    if known or (config.model == "table" and has_table and not isinstance(live.observations, Numbered)):
        return _by_table(config, live, env)
    return _by_discovery(config, live, env)


def _by_discovery(config: Env, live: Problem, env: Any) -> Problem:
    from rltorch.envs.gym.discovery import discover  # the known tasks need not wait for its import

    assert live.make is not None
    with seeded_globals(0):
        other = live.make()
    if other.unwrapped is env.unwrapped:
        return _stay_live(live, "it returns the same environment on every call")
    other.close()
    found = discover(live)
    if isinstance(found, str) and config.model == "table":
        raise UserError(f"env.model=table needs a table P or a model, and {live.name} has neither: {found}.")
    if isinstance(found, str):
        return _stay_live(live, found)
    mdp, partial = found.mdp, found.mdp.seen_as is not None
    why = "its model was found by running its code through every branch"
    if partial:
        why += ". Its observations hide part of the state, so the optimum is an upper bound"
    return replace(
        _with_model(live, mdp, why),
        observations=found.observations,
        time_limit=mdp.time_limit,
        partial=partial,
        model_checksum=found.checksum(),
    )


def _stay_live(live: Problem, why: str) -> Problem:
    return replace(live, why=why, notes=() if probe.repeats(live) else (UNREPEATABLE.format(live.name),))


def _with_model(live: Problem, mdp: MDP, why: str) -> Problem:
    return replace(live, mdp=mdp, make=None, masked=False, why=why)


def _by_table(config: Env, live: Problem, env: Any) -> Problem:
    core, unmasked = env.unwrapped, replace(live, masked=False)
    if isinstance(core, BlackjackEnv) and not gym_table.has_table(env):
        if config.action_mask:
            raise UserError(f"env.action_mask=true, but {live.name} reports no action mask. Remove it.")
        mdp = blackjack.model(core.natural, core.sab)
    else:
        mdp = gym_table.read(env, unmasked, config.action_mask)
    why = "its dynamics are known to be its table"
    if not _is_known(env):
        gym_table.check(env, unmasked, mdp)
        why = f"env.model=table, and {gym_table.PROBE_STEPS:,} real steps agree with it"
    mdp.time_limit = live.time_limit
    problem = _with_model(live, mdp, why)
    if callable(config.id):
        return replace(problem, identity=f"{mdp.fingerprint()}, time limit {live.time_limit}{_options(config)}")
    return problem


def _is_known(env: Any) -> bool:
    """Whether it is one of Gymnasium's own tasks, with nothing that could make it depart from its table."""
    *outer, core = layers(env)
    known = next((kind for kind in KNOWN if isinstance(core, kind)), None)
    if known is None or getattr(core, "fickle_passenger", False):
        return False
    own = (getattr(getattr(core, name), "__func__", None) is getattr(known, name) for name in ("step", "reset"))
    return all(own) and all(is_intact(layer, (*OBSERVERS, wrappers.TimeLimit)) for layer in outer)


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
