"""Sutton and Barto's Example 10.2: give each customer a server, who then pays their priority, or turn them away.

A state is the free servers and the priority of the next customer. With none free, both actions reject.
"""

import math
from itertools import product
from typing import Annotated

from rltorch.config.checks import Share, whole
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

PRIORITIES = (1, 2, 4, 8)


def build(
    servers: Annotated[int, whole(1, 200)] = 10,  # all free at the start
    release: Share = 0.06,  # the chance that a busy server, even one just taken, comes free in a step
) -> tuple[MDP, Layout]:
    def outcomes(free: int, priority: int, action: str) -> list[tuple[float, tuple[int, int], int, bool]]:
        served = int(action == "accept" and free > 0)
        busy = servers - free + served
        chances = [math.comb(busy, n) * release**n * (1 - release) ** (busy - n) for n in range(busy + 1)]
        return [
            (p / len(PRIORITIES), (free - served + freed, following), priority * served, False)
            for freed, p in enumerate(chances)
            for following in PRIORITIES
        ]

    states = list(product(range(servers + 1), PRIORITIES))
    table = {state: {action: outcomes(*state, action) for action in ("reject", "accept")} for state in states}
    mdp = MDP.from_dict(table, start={(servers, priority): 1 / len(PRIORITIES) for priority in PRIORITIES})
    grid = [[states.index((free, priority)) for free in range(servers + 1)] for priority in PRIORITIES]
    rows, columns = [str(priority) for priority in PRIORITIES], [str(free) for free in range(servers + 1)]
    return mdp, Layout([grid], ["R", "A"], row_labels=rows, column_labels=columns)
