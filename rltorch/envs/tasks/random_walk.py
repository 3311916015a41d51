"""Sutton and Barto's Examples 6.2 and 7.1: from the middle of a row, step left or right at random until an exit.

States 1 to `size` are the row, and 0 and `size + 1` its exits. The right one pays 1.
"""

from typing import Annotated

import numpy as np

from rltorch.config.checks import whole
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

GAMMA = 1


def build(
    size: Annotated[int, whole(1, 10**6)] = 5,  # states between the exits
    left_reward: float = 0,  # for leaving on the left
) -> tuple[MDP, Layout]:
    exits = {0: left_reward, size + 1: 1}
    outcomes = [(s, 0, to, 0.5, exits.get(to, 0), to in exits) for s in range(1, size + 1) for to in (s - 1, s + 1)]
    middle = (size + 1) // 2
    mdp = MDP(*np.array(outcomes).T, start=middle, actions=["walk"])
    return mdp, Layout([[list(range(size + 2))]], [" "], {0: "L", middle: "S", size + 1: "R"})
