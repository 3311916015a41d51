"""A map of your own."""

from typing import Annotated, Literal

from rltorch.envs.finite import gridworld, maps
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

GAMMA = 1


def build(
    map: Annotated[list[str], maps.read] = ["..G", "...", "S.."],  # rows, or a text file  # noqa: B006
    blocked: Literal["illegal", "stay"] = "illegal",  # a move into a wall is illegal, or you stay
) -> tuple[MDP, Layout]:
    return gridworld.build(map, gridworld.Rules(blocked))
