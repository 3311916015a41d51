"""Environments: from a config to a `Problem`, and from that to batched steps."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

from rltorch.config import imports
from rltorch.config.schema import Env
from rltorch.envs import spaces
from rltorch.envs.problem import Layout, Problem
from rltorch.envs.variants import Family
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP


def load(env: Env, seed: int = 0) -> Problem:
    if env.name == "gym" and _takes_seed(env.id) and not env.kwargs and isinstance(env.id(seed=0), MDP):
        return _task(env.id, imports.name_of(env.id), env.time_limit)
    if env.name == "gym":
        from rltorch.envs.control import loading  # importing Gymnasium takes a tenth of a second

        return loading.load(env, seed)
    if env.code is None:
        return _problem(env.name, env.mdp, env.time_limit, None)
    name = Path(env.fields["path"]).name if "path" in env.fields else env.name
    return _task(partial(env.code, **env.fields), name, env.time_limit)


def _takes_seed(build: Any) -> bool:
    return isinstance(build, FunctionType | partial) and "seed" in inspect.signature(build).parameters


def _task(build: Callable[..., Any], name: str, time_limit: int | None) -> Problem:
    """A function that takes a `seed` gives each run a model of its own."""

    def built(**seed: int) -> tuple[MDP, Layout | None]:
        made = build(**seed)
        mdp, layout = made if isinstance(made, tuple) else (made, None)
        if not isinstance(mdp, MDP):
            raise UserError(
                f"env={name} gave a {type(mdp).__name__}, not an rltorch.MDP. For a class, write env=gym env.id={name}."
            )
        return mdp, layout

    mdp, layout = built(seed=0) if _takes_seed(build) else built()
    problem = _problem(name, mdp, time_limit, layout)
    if not _takes_seed(build):
        return problem
    about: dict[str, Any] = {
        "identity": f"one for each seed, {problem.identity}",
        "why": "each seed has a table of its own",
    }
    return Family(**vars(problem) | about, build=lambda seed: built(seed=seed)[0])


def _problem(name: str, mdp: MDP, time_limit: int | None, layout: Layout | None) -> Problem:
    """Where names are not text, such as tuples, a policy takes and returns them as they are."""
    problem = Problem.of(name, mdp, time_limit, layout)
    if mdp.state_keys and mdp.state_keys != mdp.state_names:
        problem = replace(problem, observations=_space_of(mdp.state_keys))
    if mdp.action_keys and mdp.action_keys != mdp.action_names:
        problem = replace(problem, actions=_space_of(mdp.action_keys))
    return problem


def _space_of(keys: list[Any]) -> spaces.Space:
    try:
        return spaces.Numbered(None, [spaces.plain(key) for key in keys])
    except spaces.Outside as error:
        raise UserError(f"A result must store the names of states and actions, so they must be {error}.") from None
