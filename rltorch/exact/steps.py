"""The form in which the solvers hold a problem: one row for each step that can be taken from a state.

With several rows a state it is an MDP. With one it is a Markov chain: what an MDP becomes once its policy is fixed.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

EPSILON = float(np.finfo(float).eps)
TINY = 1e-305  # what underflow can take from one sum


class Bounded(NamedTuple):
    """Numbers that lie within `error` of `value + rest`. The rest holds the digits that `value` has no room for."""

    value: np.ndarray
    rest: np.ndarray
    error: np.ndarray


@dataclass(frozen=True, eq=False)
class Steps:
    states: int
    # All [rows], sorted by state. Every state has a row.
    state: np.ndarray
    reward: np.ndarray  # expected
    stake: np.ndarray  # the expected size of the reward, to which its rounding is in proportion
    ending: np.ndarray  # the probability that the episode ends
    rounding: np.ndarray  # the most relative error in a sum over the row's outcomes
    # All [edges], sorted by row.
    row: np.ndarray
    target: np.ndarray
    probability: np.ndarray

    @cached_property
    def source(self) -> np.ndarray:
        """[edges]"""
        return np.asarray(self.state[self.row])

    @cached_property
    def first_edge(self) -> np.ndarray:
        """[rows + 1]"""
        return offsets(np.bincount(self.row, minlength=len(self.state)))

    @cached_property
    def first_row(self) -> np.ndarray:
        """[states]"""
        return offsets(np.bincount(self.state))[:-1]

    @cached_property
    def few_rows_each(self) -> bool:
        """Whether all states have the same small number of rows."""
        counts = np.bincount(self.state, minlength=self.states)
        return self.states > 100 and counts.min() == counts.max() <= 8

    @cached_property
    def flow(self) -> sparse.csr_array:
        """[rows, states]: the probability of going on to each state."""
        return sparse.csr_array((self.probability, self.target, self.first_edge), (len(self.state), self.states))

    def take(self, rows: np.ndarray) -> "Steps":
        """These rows alone. With one for each state, in order, that is the chain of a policy."""
        counts = self.first_edge[rows + 1] - self.first_edge[rows]
        edges = ranges(self.first_edge[rows], counts)
        columns = (self.state, self.reward, self.stake, self.ending, self.rounding)
        state, reward, stake, ending, rounding = (column[rows] for column in columns)
        row = np.repeat(np.arange(len(rows)), counts)
        return Steps(
            self.states, state, reward, stake, ending, rounding, row, self.target[edges], self.probability[edges]
        )

    def renamed(self, names: np.ndarray, states: int) -> "Steps":
        return replace(self, states=states, state=names[self.state], target=names[self.target])

    def within(self, rows: np.ndarray) -> tuple["Steps", np.ndarray]:
        """The masked rows, which must lead only to each other's states, numbered afresh; and those states."""
        kept = self.any_row(rows)
        return self.take(np.flatnonzero(rows)).renamed(np.cumsum(kept) - 1, int(kept.sum())), np.flatnonzero(kept)

    def stopped(self, rows: np.ndarray) -> "Steps":
        """The masked rows end the episode instead of going on."""
        kept = ~rows[self.row]
        ending = np.where(rows, 1.0, self.ending)
        return replace(
            self, ending=ending, row=self.row[kept], target=self.target[kept], probability=self.probability[kept]
        )

    def paying(self, reward: np.ndarray, stake: np.ndarray | None = None) -> "Steps":
        return replace(self, reward=reward, stake=np.abs(reward) if stake is None else stake)

    def expected(self, by_edge: np.ndarray) -> np.ndarray:
        """[rows]: the mean of something that each edge has, and that the end of an episode lacks."""
        return np.bincount(self.row, self.probability * by_edge, len(self.state)).astype(float, copy=False)

    def any_edge(self, edges: np.ndarray) -> np.ndarray:
        """[rows]: those with a masked edge."""
        return np.bincount(self.row[edges], minlength=len(self.state)) > 0

    def any_row(self, rows: np.ndarray) -> np.ndarray:
        """[states]: those with a masked row."""
        return np.bincount(self.state[rows], minlength=self.states) > 0

    def highest(self, by_row: np.ndarray) -> np.ndarray:
        """[states]"""
        if self.few_rows_each:  # for which `reduceat` is several times slower
            return np.array(reduce(np.maximum, by_row.reshape(self.states, -1).T))
        return np.asarray(np.maximum.reduceat(by_row, self.first_row))

    def best(self, by_row: np.ndarray) -> np.ndarray:
        """[states]: the first row that scores highest."""
        rows = np.flatnonzero(by_row == self.highest(by_row)[self.state])
        return rows[np.searchsorted(rows, self.first_row)]

    def leak(self, gamma: float) -> np.ndarray:
        """[rows]: the share of the future that the discount and the end of the episode take."""
        return (1 - gamma) + gamma * self.ending

    def advantages(self, v: np.ndarray, rest: np.ndarray, gamma: float) -> tuple[np.ndarray, np.ndarray]:
        """[rows]: Q - V for the values `v + rest`, and the most by which rounding can have changed that.

        It adds up differences of values. Subtracting V from Q would lose an outcome of probability 1e-20.
        """
        rise = v[self.target] - v[self.source]
        rise += rest[self.target] - rest[self.source]
        lost = self.leak(gamma) * v[self.state]
        advantage = self.reward - lost + gamma * self.expected(rise)
        size = self.stake + np.abs(lost) + gamma * self.expected(np.abs(rise))
        return advantage, self.rounding * size + TINY

    def doubt(self, error: np.ndarray, gamma: float) -> np.ndarray:
        """[rows]: how far errors of these sizes in the values can move the advantages."""
        both = np.where(self.target == self.source, 0, error[self.target] + error[self.source])
        return np.asarray(gamma * self.expected(both) + self.leak(gamma) * error[self.state])


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each of consecutive runs of these lengths begins, and where the last ends."""
    return np.concatenate([[0], counts.cumsum()])


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`arange(start, start + count)` for each pair, end to end."""
    bounds = offsets(counts)
    return np.asarray(np.repeat(starts - bounds[:-1], counts) + np.arange(bounds[-1]))
