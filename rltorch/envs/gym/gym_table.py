"""Reading an environment's own table `P`, and checking it against real steps."""

from typing import Any

import numpy as np

from rltorch.envs.gym import real_play
from rltorch.envs.gym.instance import Instance
from rltorch.envs.gym.wrapping import layers
from rltorch.envs.problem import Problem
from rltorch.envs.spaces import Outside
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP

PROBE_STEPS = 30_000
GO_LIVE = "Use env.model=live."


def has_table(env: Any) -> bool:
    return _nearest(env, "P") is not None


def read(env: Any, problem: Problem, masked: bool) -> MDP:
    states, actions, action_mask = problem.observations, problem.actions, _nearest(env, "action_mask")
    if masked and not callable(action_mask):
        raise UserError(
            f"env.action_mask=true, but {problem.name} has no action_mask(state). "
            "Remove it, or use env.model=live if info has one."
        )
    table: dict[int, dict[int, Any]] = {}
    try:
        for state, row in _nearest(env, "P").items():
            mask = action_mask(state) if masked else [True] * actions.size
            table[states.index(state)] = {
                actions.index(action): [(p, states.index(to), reward, done) for p, to, reward, done in outcomes]
                for action, outcomes in row.items()
                if mask[actions.index(action)]
            }
    except (Outside, AttributeError, TypeError, ValueError):
        raise UserError(
            f"The P of {problem.name} is not a dict of (probability, next_state, reward, "
            f"terminated) within its spaces. {GO_LIVE}"
        ) from None
    try:
        return MDP.from_dict(table, start=_start(env, problem), states=states.size, actions=actions.size)
    except UserError as error:
        raise UserError(f"{problem.name}: {error} Check env.kwargs.") from None


def _nearest(env: Any, name: str) -> Any:
    """An attribute of the outermost layer that has it: a wrapper that changes the dynamics may bring its own table."""
    return next((getattr(layer, name) for layer in layers(env) if hasattr(layer, name)), None)


def _start(env: Any, problem: Problem) -> Any:
    start = _nearest(env, "initial_state_distrib")
    if start is not None and np.size(start) == problem.observations.size:
        if not np.sum(start) > 0:
            raise UserError("There is no start state. A map needs an S.")
        return start
    real = Instance(env, problem)
    if len(starts := {real.reset(seed)[0] for seed in range(200)}) > 1:
        raise UserError(f"It starts at random and has no initial_state_distrib. {GO_LIVE}")
    return starts.pop()


def check(env: Any, problem: Problem, mdp: MDP) -> None:
    """Play at random, and refuse the table if an outcome is missing from it or far from its probability."""
    if disagreement := real_play.disagreement(env, problem, mdp, PROBE_STEPS):
        raise UserError(f"The table of {problem.name} is not what it does: {disagreement}. {GO_LIVE}")
