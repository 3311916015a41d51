"""Van Hasselt's (2010) grid: a move pays -12 or +10 at random, and any action in the goal pays 5 and ends."""

import numpy as np

from rltorch.envs.finite.gridworld import ACTIONS, ARROWS, destinations
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

GAMMA = 0.95


def build() -> tuple[MDP, Layout]:
    to, start, goal = destinations(3, 3), 6, 2
    outcomes = [
        (s, a, to[s, a], 0.5, reward, False) for s, a in np.ndindex(to.shape) if s != goal for reward in (-12, 10)
    ]
    ends = [(goal, a, goal, 1, 5, True) for a in range(4)]
    return MDP(*np.array([*outcomes, *ends]).T, start=start, actions=ACTIONS), Layout.of_map(
        ["..G", "...", "S.."], ARROWS
    )
