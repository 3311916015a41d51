"""Sutton and Barto's testbed (section 2.3): each run has its own arms, whose means are drawn from N(0, 1).

An episode is one pull.
"""

from typing import Annotated

import numpy as np

from rltorch.config.checks import NonNegative, whole
from rltorch.exact.mdp import MDP

GAMMA = 1


def build(
    seed: int = 0,
    arms: Annotated[int, whole(1, 10**6)] = 10,  # to choose from
    noise: NonNegative = 1,  # the standard deviation of a pull's reward
) -> MDP:
    means = np.random.default_rng(seed).standard_normal(arms)
    return MDP(state=0, action=np.arange(arms), next_state=0, probability=1, reward=means, terminated=True, noise=noise)
