"""Problems with published answers, written apart from the built-in environments."""

import itertools

import numpy as np
from scipy import stats

from rltorch import MDP


def river_swim(states=6):
    """Strehl and Littman's."""
    last = states - 1
    rows = [(s, 0, max(s - 1, 0), 1, 5 * (s == 0)) for s in range(states)]
    rows += [(s, 1, s + move, p, 0) for s in range(1, last) for move, p in ((-1, 0.1), (0, 0.6), (1, 0.3))]
    rows += [(0, 1, 0, 0.7, 0), (0, 1, 1, 0.3, 0), (last, 1, last - 1, 0.7, 0), (last, 1, last, 0.3, 10_000)]
    return MDP(*np.array(rows).T, False, start=np.isin(range(states), (1, 2)) / 2)


def gambler():
    bets = [(capital, stake) for capital in range(1, 100) for stake in range(min(capital, 100 - capital) + 1)]
    moves = [(s, a, s + sign * a, p) for s, a in bets for sign, p in ((1, 0.4), (-1, 0.6))]
    state, action, to, p = np.array(moves).T
    return MDP(state, action, to, p, to == 100, to % 100 == 0, start=50)


def car_rental():
    def day(requests, returns):
        """By cars in the morning: the chances of each number by evening, and the expected income."""
        flow, income = np.zeros((21, 21)), np.zeros(21)
        asked, returned = stats.poisson.pmf(np.arange(60), [[requests], [returns]])
        for cars in range(21):
            rented = np.minimum(np.arange(60), cars)
            np.add.at(flow[cars], np.minimum(cars - rented[:, None] + np.arange(60), 20), np.outer(asked, returned))
            income[cars] = 10 * asked @ rented
        return flow, income

    (flow_a, income_a), (flow_b, income_b), rows = day(3, 3), day(4, 2), []
    for a, b, moved in itertools.product(range(21), range(21), range(-5, 6)):
        if -b <= moved <= a:
            x, y = min(a - moved, 20), min(b + moved, 20)
            reward = income_a[x] + income_b[y] - 2 * abs(moved)
            rows.append(
                np.broadcast_arrays(21 * a + b, moved + 5, np.arange(441), np.kron(flow_a[x], flow_b[y]), reward)
            )
    return MDP(*np.concatenate(rows, 1), False)


def access_control():
    rows = []
    for free, priority, accept in itertools.product(range(11), range(4), range(2)):
        served = accept and free > 0
        busy = 10 - free + served
        for freed, p in enumerate(stats.binom.pmf(np.arange(busy + 1), busy, 0.06)):
            to = 4 * (10 - busy + freed)
            rows += [(4 * free + priority, accept, to + k, p / 4, served * 2**priority) for k in range(4)]
    return MDP(*np.array(rows).T, False)


def lock(states, wrong_ends, slip=0, cost=0):
    """The right action leads on, or slips back to the start. The wrong one leads back too, or ends the episode."""
    s = np.arange(states)
    last = s == states - 1
    right = np.broadcast_arrays(s, s % 2, np.minimum(s + 1, states - 1), 1 - slip, last - cost, last)
    slipped = np.broadcast_arrays(s, s % 2, 0, slip, -cost, False)
    wrong = np.broadcast_arrays(s, 1 - s % 2, 0, 1, -cost, wrong_ends)
    return MDP(*np.concatenate([right, slipped, wrong], 1))


def scattered(states, outcomes=3):
    """Four actions, each of which leads to a few states anywhere. Nothing ends."""
    rng, pair = np.random.default_rng(0), np.repeat(np.arange(4 * states), outcomes)
    to, p = rng.integers(states, size=len(pair)), rng.dirichlet(np.ones(outcomes), 4 * states).ravel()
    return MDP(pair // 4, pair % 4, to, p, rng.normal(size=len(pair)), False)
