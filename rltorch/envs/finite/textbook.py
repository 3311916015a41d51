"""Small problems that each show one thing."""

from collections.abc import Callable

import numpy as np

from rltorch.envs.finite.gridworld import ACTIONS, ARROWS, destinations
from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP


def windy_gridworld() -> tuple[MDP, Layout]:
    """Sutton and Barto's Example 6.5: a crosswind blows upward, by an amount set by the column."""
    rows = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
    start, goal = "".join(rows).index("S"), "".join(rows).index("G")
    to = destinations(7, 10, lift=np.array([0, 0, 0, 1, 1, 1, 2, 2, 1, 0]))
    outcomes = [(s, a, to[s, a], 1, -1, to[s, a] == goal) for s, a in np.ndindex(to.shape) if s != goal]
    return MDP(*np.array(outcomes).T, start=start, actions=ACTIONS), Layout.of_map(rows, ARROWS)


def noisy_grid() -> tuple[MDP, Layout]:
    """Van Hasselt's (2010) grid: a move pays -12 or +10 at random, and any action in the goal pays 5 and ends."""
    to, start, goal = destinations(3, 3), 6, 2
    outcomes = [
        (s, a, to[s, a], 0.5, reward, False) for s, a in np.ndindex(to.shape) if s != goal for reward in (-12, 10)
    ]
    ends = [(goal, a, goal, 1, 5, True) for a in range(4)]
    return MDP(*np.array([*outcomes, *ends]).T, start=start, actions=ACTIONS), Layout.of_map(
        ["..G", "...", "S.."], ARROWS
    )


def maximization_bias() -> tuple[MDP, None]:
    """Sutton and Barto's Example 6.7. From A, action 0 goes left to B and action 1 goes right to the end.

    Each of B's ten actions ends the episode with a reward from N(-0.1, 1).
    """
    outcomes = [(0, 0, 1, 1, 0, False, 0), (0, 1, 2, 1, 0, True, 0), *[(1, a, 2, 1, -0.1, True, 1) for a in range(10)]]
    *columns, noise = np.array(outcomes).T
    return MDP(*columns, noise=noise, states=["A", "B", "end"]), None


def airline() -> tuple[MDP, None]:
    """Get home from the hub at the least cost.

    A standby seat costs 1 and lands at home or at one of four other airports, all equally likely.
    From those, flying back to the hub costs 1. A direct flight home can be bought anywhere, but is
    worth its fare only from `north`.
    """
    states, actions = ["hub", "north", "east", "south", "west", "home"], ["standby", "back", "direct"]
    hub, home, fares = 0, 5, [12, 5, 20, 20, 20]
    outcomes = [(hub, 0, to, 0.2, -1, to == home) for to in range(1, 6)]
    outcomes += [(spoke, 1, hub, 1, -1, False) for spoke in range(1, 5)]
    outcomes += [(airport, 2, home, 1, -fare, True) for airport, fare in enumerate(fares)]
    return MDP(*np.array(outcomes).T, states=states, actions=actions), None


PROBLEMS: dict[str, Callable[[], tuple[MDP, Layout | None]]] = {
    build.__name__: build for build in (airline, maximization_bias, noisy_grid, windy_gridworld)
}
