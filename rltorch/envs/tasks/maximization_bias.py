"""Sutton and Barto's Example 6.7. From A, action 0 goes left to B and action 1 goes right to the end.

Each of B's ten actions ends the episode with a reward from N(-0.1, 1).
"""

import numpy as np

from rltorch.exact.mdp import MDP

GAMMA = 1


def build() -> MDP:
    outcomes = [(0, 0, 1, 1, 0, False, 0), (0, 1, 2, 1, 0, True, 0), *[(1, a, 2, 1, -0.1, True, 1) for a in range(10)]]
    *columns, noise = np.array(outcomes).T
    return MDP(*columns, noise=noise, states=["A", "B", "end"])
