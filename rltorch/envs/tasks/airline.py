"""Get home from the hub at the least cost.

A standby seat costs 1 and lands at home or at one of four other airports, all equally likely.
From those, flying back to the hub costs 1. A direct flight home can be bought anywhere, but is
worth its fare only from `north`.
"""

import numpy as np

from rltorch.exact.mdp import MDP

GAMMA = 1


def build() -> MDP:
    states, actions = ["hub", "north", "east", "south", "west", "home"], ["standby", "back", "direct"]
    hub, home, fares = 0, 5, [12, 5, 20, 20, 20]
    outcomes = [(hub, 0, to, 0.2, -1, to == home) for to in range(1, 6)]
    outcomes += [(spoke, 1, hub, 1, -1, False) for spoke in range(1, 5)]
    outcomes += [(airport, 2, home, 1, -fare, True) for airport, fare in enumerate(fares)]
    return MDP(*np.array(outcomes).T, states=states, actions=actions)
