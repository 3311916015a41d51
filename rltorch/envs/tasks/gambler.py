"""Sutton and Barto's Example 4.3: stake coins on tosses until ruin, or the goal, which pays 1.

A state is the capital, and an action the stake, from 1. An episode starts with any capital between the ends.
"""

from typing import Annotated

import numpy as np

from rltorch.config.checks import Share, whole
from rltorch.exact.mdp import MDP

GAMMA = 1


def build(
    heads: Share = 0.4,  # the chance of winning a toss
    goal: Annotated[int, whole(2, 2000)] = 100,  # the capital that wins
) -> MDP:
    outcomes = [
        (capital, stake, after, p, after == goal, after in (0, goal))
        for capital in range(1, goal)
        for stake in range(1, min(capital, goal - capital) + 1)
        for after, p in ((capital + stake, heads), (capital - stake, 1 - heads))
    ]
    return MDP(*np.array(outcomes).T, start=dict.fromkeys(range(1, goal), 1 / (goal - 1)))
