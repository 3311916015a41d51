"""Sutton and Barto's Example 6.5: a crosswind blows upward, by an amount set by the column."""

import numpy as np

from rltorch.envs.finite.gridworld import ACTIONS, ARROWS, destinations
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

GAMMA = 1


def build() -> tuple[MDP, Layout]:
    rows = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
    start, goal = "".join(rows).index("S"), "".join(rows).index("G")
    to = destinations(7, 10, lift=np.array([0, 0, 0, 1, 1, 1, 2, 2, 1, 0]))
    outcomes = [(s, a, to[s, a], 1, -1, to[s, a] == goal) for s, a in np.ndindex(to.shape) if s != goal]
    return MDP(*np.array(outcomes).T, start=start, actions=ACTIONS), Layout.of_map(rows, ARROWS)
