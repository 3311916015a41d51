"""Drift left to a small reward, or swim right against the current to a large one.

The variants are Strehl and Littman's (2008) and Osband, Russo and Van Roy's (2013).
"""

from typing import Annotated, Literal

import numpy as np

from rltorch.config.checks import whole
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

GAMMA = 0.95
LEFT, RIGHT = 0, 1


def build(
    variant: Literal["strehl_littman", "osband"] = "strehl_littman",  # or osband
    size: Annotated[int, whole(2, 10**6)] = 6,  # states
) -> tuple[MDP, Layout]:
    # Swimming right moves (down, nowhere, up) with these chances, and in the last state pays these rewards.
    if variant == "osband":
        first, middle, last = (0, 0.4, 0.6), (0.05, 0.6, 0.35), (0.4, 0.6)
        small, large = 0.005, (1, 1)
    else:
        first, middle, last = (0, 0.7, 0.3), (0.1, 0.6, 0.3), (0.7, 0.3)
        small, large = 5, (0, 10_000)
    end = size - 1
    outcomes = [(s, LEFT, max(s - 1, 0), 1.0, small if s == 0 else 0) for s in range(size)]
    for s in range(end):
        outcomes += [(s, RIGHT, s + move, p, 0) for move, p in enumerate(middle if s else first, -1) if p]
    outcomes += [(end, RIGHT, to, p, reward) for to, p, reward in zip((end - 1, end), last, large, strict=True)]
    state, action, to, probability, reward = np.array(outcomes).T
    mdp = MDP(state, action, to, probability, reward, terminated=False, actions=["left", "right"])
    return mdp, Layout([[list(range(size))]], ["<", ">"], {0: "S"})
