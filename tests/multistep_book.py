"""Sutton and Barto's pseudo-code for the multi-step methods: one run, in float64, with a dense table of traces.

Each function replays recorded episodes. The last of them may be unfinished.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np


class Step(NamedTuple):
    state: int
    action: int
    reward: float
    next_state: int
    next_action: int
    terminated: bool
    truncated: bool
    number: int  # among the run's steps, from 1


class Table:
    """`step_size(visits, number)` is for a cell's nth update, at the run's step of that number."""

    def __init__(self, legal, by_action, start, step_size):
        self.legal, self.by_action, self.step_size, self.visits = legal, by_action, step_size, Counter()
        self.values = np.full(legal.shape if by_action else len(legal), float(start))

    def cell(self, step):
        return (step.state, step.action) if self.by_action else step.state

    def next_value(self, step):
        cell = (step.next_state, step.next_action) if self.by_action else step.next_state
        return 0 if step.terminated else self.values[cell]

    def best(self, state):
        return self.values[state][self.legal[state]].max()

    def alpha(self, step, now):
        self.visits[self.cell(step)] += 1
        return self.step_size(self.visits[self.cell(step)], now.number)

    def update(self, step, target, now):
        self.values[self.cell(step)] += self.alpha(step, now) * (target - self.values[self.cell(step)])


def windows(episodes, n):
    """The steps from tau to min(tau + n, T), for each update in turn."""
    for episode in episodes:
        over = episode[-1].terminated or episode[-1].truncated
        for tau in range(len(episode) if over else len(episode) - n + 1):
            yield episode[tau : tau + n]


def n_step(table, episodes, gamma, n):
    """Sections 7.1 and 7.2."""
    for steps in windows(episodes, n):
        G = sum(gamma**i * step.reward for i, step in enumerate(steps))
        table.update(steps[0], G + gamma ** len(steps) * table.next_value(steps[-1]), steps[-1])


def tree_backup(table, episodes, gamma, n):
    """Section 7.5."""
    for steps in windows(episodes, n):
        last = steps[-1]
        G = last.reward + (0 if last.terminated else gamma * table.best(last.next_state))
        for k in range(len(steps) - 1, 0, -1):
            state, action = steps[k].state, steps[k].action
            q = table.values[state]
            greedy = table.legal[state] & (q == table.best(state))
            pi = greedy / greedy.sum()
            leaves = sum(pi[a] * q[a] for a in range(len(q)) if a != action)
            G = steps[k - 1].reward + gamma * leaves + gamma * pi[action] * G
        table.update(steps[0], G, last)


def with_traces(table, episodes, gamma, lam, traces, watkins=False):
    """Sections 12.2, 12.5, 12.7 and 12.10. `e` is alpha * z, as van Seijen and Sutton (2014) have it."""
    for episode in episodes:
        e, old = np.zeros_like(table.values), 0
        for step in episode:
            cell, alpha = table.cell(step), table.alpha(step, step)
            value, taken = table.values[cell], table.next_value(step)
            following = table.best(step.next_state) if watkins and not step.terminated else taken
            delta = step.reward + gamma * following - value
            e *= gamma * lam
            if traces == "true_online":
                e[cell] += alpha * (1 - e[cell])
                table.values += (delta + value - old) * e
                table.values[cell] -= alpha * (value - old)
                old = following
            else:
                e[cell] = alpha if traces == "replacing" else e[cell] + alpha
                table.values += delta * e
            if taken < following:
                e[:] = 0


def importance_sampling(table, episodes, gamma, policy, sampling, visit):
    """Equations 5.5 and 5.6. An episode that is cut short is completed with the estimate at its last state."""
    returns, weights, visits = np.zeros((3, len(table.values)))
    for episode in episodes:
        G, W = table.next_value(episode[-1]), 1
        for k, step in reversed(list(enumerate(episode))):
            s = step.state
            G = step.reward + gamma * G
            W *= (step.action == policy(s)) * table.legal[s].sum()
            if visit == "every" or all(earlier.state != s for earlier in episode[:k]):
                returns[s] += W * G
                weights[s] += W
                visits[s] += 1
                if total := weights[s] if sampling == "weighted" else visits[s]:
                    table.values[s] = returns[s] / total
