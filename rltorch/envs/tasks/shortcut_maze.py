"""Sutton and Barto's Example 8.3: a shorter way to the goal opens, and the old one stays."""

from rltorch.config.checks import Count
from rltorch.envs.finite import gridworld
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

GAMMA = 0.95
MAP = [
    "........G",
    ".........",
    ".........",
    ".XXXXXXXX",
    ".........",
    "...S.....",
]
LATER = [*MAP[:3], ".XXXXXXX.", *MAP[4:]]


def build(
    change_at: Count = 3000,  # the steps before the shortcut opens
) -> tuple[MDP, Layout]:
    return gridworld.build(MAP, gridworld.DYNA, LATER, change_at)
