"""Environments: from a config to a `Problem`, and from that to batched steps."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rltorch.config.schema import Env
from rltorch.envs import spaces
from rltorch.envs.problem import Layout, Problem
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP


def load(env: Env, seed: int = 0) -> Problem:
    if env.name == "gym":
        from rltorch.envs.gym import loading  # importing Gymnasium takes a tenth of a second

        return loading.load(env, seed)
    built = env.code(**env.fields) if env.code else env.mdp
    mdp, layout = built if isinstance(built, tuple) else (built, None)
    name = Path(env.fields["path"]).name if env.name == "file" else env.name
    return _problem(name, mdp, env.time_limit, layout)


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
