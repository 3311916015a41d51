"""A map of your own."""

from functools import partial
from typing import Annotated, Any

from rltorch.config.checks import Count, Share
from rltorch.envs.finite import gridworld, maps
from rltorch.envs.problem import Layout
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP

GAMMA = 1

Map = Annotated[list[str], maps.read]
LaterMap = Annotated[list[str], partial(maps.read, key="env.later_map")]


def build(
    map: Map = ["..G", "...", "S.."],  # rows, or a text file  # noqa: B006
    blocked: gridworld.Blocked = "illegal",  # a move into a wall is illegal, or you stay
    step_reward: float | None = None,  # for a move that enters no goal or hazard; -1
    goal_reward: float | None = None,  # for entering a goal; step_reward
    hazard_reward: float | None = None,  # for entering a hazard; -100
    hazard: gridworld.Hazard | None = None,  # what follows that: end, restart or pass; end
    slip: Share | None = None,  # the chance of moving sideways instead, half to each side; 0
    later_map: LaterMap | None = None,  # replaces the map
    change_at: Count | None = None,  # after this many steps of a run
) -> tuple[MDP, Layout]:
    if (hazard or hazard_reward is not None) and "H" not in "".join(map + (later_map or [])):
        raise UserError("env.hazard and env.hazard_reward have no effect on a map with no H. Add one, or remove them.")
    given: dict[str, Any] = {
        "step_reward": step_reward,
        "goal_reward": step_reward if goal_reward is None else goal_reward,
        "hazard_reward": hazard_reward,
        "hazard": hazard,
        "slip": slip,
    }
    rules = gridworld.Rules(blocked, **{key: value for key, value in given.items() if value is not None})
    return gridworld.build(map, rules, later_map, change_at)
