"""Sutton and Barto's Example 6.5: a crosswind blows upward, by an amount set by the column."""

from rltorch.envs.finite import gridworld
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

GAMMA = 1


def build() -> tuple[MDP, Layout]:
    rows = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
    return gridworld.build(rows, gridworld.Rules(wind=(0, 0, 0, 1, 1, 1, 2, 2, 1, 0)))
