"""Sutton and Barto's Example 4.2: each night, Jack moves up to five cars between two lots.

A state is the cars at each, and an action the cars moved from the first to the second. A rental earns
10 and a move costs 2. A day pays its mean takings, given the cars that it begins and ends with.
"""

from itertools import product

import numpy as np
from scipy import special

from rltorch.envs.problem import Layout
from rltorch.exact.mdp import MDP

GAMMA = 0.9
CARS = np.arange(21)  # that a lot can hold
MOVES = np.arange(-5, 6)


def poisson(mean: float, most: int) -> np.ndarray:
    """The chances of 0 to `most`, where the last stands for that many or more."""
    counts = np.arange(most)
    tail = special.pdtrc(most - 1, mean) if most else 1
    return np.append(np.exp(-mean) * mean**counts / special.factorial(counts), tail)


def day(requests: float, returns: float) -> tuple[np.ndarray, np.ndarray]:
    """[cars in the morning, cars at night] of one lot: the probability, and the mean number rented."""
    chance, rentals = np.zeros((2, len(CARS), len(CARS)))
    for cars in CARS.tolist():
        for rented, p in enumerate(poisson(requests, cars)):
            left = cars - rented
            nights = p * poisson(returns, CARS[-1] - left)
            chance[cars, left:] += nights
            rentals[cars, left:] += nights * rented
    return chance, rentals / chance


def build() -> tuple[MDP, Layout]:
    (chance_1, rented_1), (chance_2, rented_2) = day(requests=3, returns=3), day(requests=4, returns=2)
    first, second = np.divmod(np.arange(len(CARS) ** 2), len(CARS))  # [states]
    state, action = ((first[:, None] >= MOVES) & (second[:, None] >= -MOVES)).nonzero()

    # All [pairs, next states]. Cars that a lot cannot hold vanish.
    moved = MOVES[action, None]
    lot_1 = (first[state, None] - moved).clip(max=CARS[-1]), first
    lot_2 = (second[state, None] + moved).clip(max=CARS[-1]), second
    probability = chance_1[lot_1] * chance_2[lot_2]
    reward = 10 * (rented_1[lot_1] + rented_2[lot_2]) - 2 * abs(moved)

    columns = np.broadcast_arrays(state[:, None], action[:, None], np.arange(len(first)), probability, reward, False)
    states = list(product(CARS.tolist(), repeat=2))
    mdp = MDP(*map(np.ravel, columns), start=(10, 10), states=states, actions=MOVES.tolist())
    grid = np.arange(len(states)).reshape(len(CARS), -1)[::-1].tolist()
    labels = [str(cars) for cars in CARS]
    return mdp, Layout([grid], [str(move) for move in MOVES], row_labels=labels[::-1], column_labels=labels)
