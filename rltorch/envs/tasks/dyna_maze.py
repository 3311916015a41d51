"""Sutton and Barto's Example 8.1: a maze whose goal pays 1."""

from rltorch.envs.finite import gridworld
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

GAMMA = 0.95
MAP = [
    ".......XG",
    "..X....X.",
    "S.X....X.",
    "..X......",
    ".....X...",
    ".........",
]


def build() -> tuple[MDP, Layout]:
    return gridworld.build(MAP, gridworld.DYNA)
