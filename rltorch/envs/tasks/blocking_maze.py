"""Sutton and Barto's Example 8.2: the short way to the goal closes, and a longer one opens."""

from rltorch.config.checks import Count
from rltorch.envs.finite import gridworld
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

GAMMA = 0.95
MAP = [
    "........G",
    ".........",
    ".........",
    "XXXXXXXX.",
    ".........",
    "...S.....",
]
LATER = [*MAP[:3], ".XXXXXXXX", *MAP[4:]]


def build(
    change_at: Count = 1000,  # the steps before the wall moves
) -> tuple[MDP, Layout]:
    return gridworld.build(MAP, gridworld.DYNA, LATER, change_at)
