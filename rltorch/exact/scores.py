"""What many deterministic policies earn from the start, all at once.

A policy's scores are the same, bit for bit, whichever policies are scored with it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rltorch.exact import chain, graph, series
from rltorch.exact.equations import IllConditioned
from rltorch.exact.inverses import SMALL_LOOP
from rltorch.exact.mdp import MDP
from rltorch.exact.model import model_of
from rltorch.exact.steps import Steps

BATCH = 30_000  # states of all policies together: as many as fit the cache
SHALLOW = 200  # the most layers that are worth a call each


class Scores(NamedTuple):
    """Each is [policies]."""

    value: np.ndarray  # discounted, with no time limit
    total: np.ndarray  # undiscounted, over the horizon
    endless: np.ndarray  # whether an episode may go on for ever
    gain: np.ndarray  # the long-run reward per step, in a task that nothing ends; otherwise NaN


class Scorer:
    """Works on the reachable states alone, numbered afresh.

    `rows` are the columns of a policy that it reads. `cost` is roughly how many training steps take as long as
    scoring one policy.
    """

    def __init__(self, mdp: MDP, horizon: int) -> None:
        model, self.horizon = model_of(mdp), horizon
        self.table, self.states = model.table.within(model.reachable[model.table.state])
        self.rows = self.states if mdp.seen_as is None else mdp.seen_as.numpy()[self.states]
        self.start, self.actions = model.start[self.states], mdp.n_actions
        self.continuing = not mdp.terminated.any()
        table, states, edges = self.table, len(self.states), len(self.table.row)
        going = table.reward[table.ending == 0]
        self.one_signed = (going >= 0).all() or (going <= 0).all()

        if (np.diff(table.first_edge) + (table.ending > 0) <= 1).all():
            self.successor = np.full(len(table.state), -1)
            self.successor[table.row] = table.target
            self.few_starts = states > 1000 + 10 * np.count_nonzero(self.start)
            self.method, self.batched = self._single_path, True
            self.cost = 200 + (6 if self.few_starts else 22) * states
            return
        largest_loop = np.bincount(graph.components(table.source, table.target, states)).max()
        self.layers = _layers(table, min(horizon, SHALLOW)) if largest_loop == 1 else []
        self.batched = largest_loop <= SMALL_LOOP
        if self.layers:
            self.method, self.cost = self._layered, 200 + 6 * states + edges // 3
        else:
            depth = graph.hops(table.source, table.target, np.arange(states) == self.start.argmax())
            sweeps = min(horizon, 32 + 6 * int(depth[depth < np.inf].max()))
            self.method = self._branching
            self.cost = (states + edges // self.actions) * ((100 if self.batched else 40) + sweeps // 3)

    def __call__(self, policies: Tensor, gamma: float) -> Scores:
        """`policies` is [policies, observations] of actions."""
        chosen = policies.numpy().astype(np.min_scalar_type(self.actions - 1)).take(self.rows, 1)
        first: dict[bytes, int] = {}
        twins = [first.setdefault(policy.tobytes(), k) for k, policy in enumerate(chosen)]
        distinct, back = np.unique(twins, return_inverse=True)
        size = max(1, BATCH // len(self.states)) if self.batched else 1
        offset = np.arange(len(self.states)) * self.actions
        parts = [self.method(chosen[distinct[k : k + size]] + offset, gamma) for k in range(0, len(distinct), size)]
        value, total, endless, gain = (np.concatenate(column)[back] for column in zip(*parts, strict=True))
        gain = gain if self.continuing else np.full(len(back), np.nan)
        return Scores(_rounded(value), _rounded(total), endless, _rounded(gain))

    # Each method takes [policies, states] of rows of the table.

    def _layered(self, pairs: np.ndarray, gamma: float) -> Scores:
        """Where no state comes twice, one pass from the last states to the first values every action."""
        policies = np.arange(len(pairs))
        at_start = {}
        for discount in {gamma, 1}:
            v = np.zeros(pairs.shape[::-1])  # [states, policies]
            for states, layer in self.layers:
                shift = (states - np.arange(len(states)))[:, None] * self.actions
                rows = pairs.T[states] - shift
                v[states] = layer.reward[rows] + discount * (layer.flow @ v).take(rows * len(pairs) + policies)
            at_start[discount] = self._mean(v[self.start > 0].T)
        return Scores(at_start[gamma], at_start[1], np.zeros(len(pairs), dtype=bool), np.zeros(len(pairs)))

    def _single_path(self, pairs: np.ndarray, gamma: float) -> Scores:
        """With one successor a state, a jump of 2n steps is two jumps of n. The last node stands for the end."""
        end, first = pairs.size, np.arange(len(pairs))[:, None] * pairs.shape[1]
        successor = self.successor[pairs]
        jump = np.append(np.where(successor < 0, end, successor + first), end)
        starts, rows = (first + np.flatnonzero(self.start)).ravel(), pairs.ravel()
        if self.few_starts:
            nodes = graph.followed(jump, np.append(starts, end))
            jump, starts, rows = np.searchsorted(nodes, jump[nodes]), np.searchsorted(nodes, starts), rows[nodes[:-1]]
        reward = np.append(self.table.reward[rows], 0)
        value, total, endless, gain = series.follow(jump, reward, starts, gamma, self.horizon, len(self.states))
        if gamma == 1 and not self.one_signed:  # the sign of a loop's sum may be rounding
            value[endless] = np.nan
        endless = np.asarray(endless.reshape(len(pairs), -1).any(1))
        scores = Scores(self._mean(value), self._mean(total), endless, self._mean(gain))
        self._complete(scores, pairs, gamma)
        return scores

    def _branching(self, pairs: np.ndarray, gamma: float) -> Scores:
        chains, owner, start = self._side_by_side(pairs)
        value, total, gain = series.sweep(chains, owner, start, gamma, self.horizon)
        scores = Scores(value, total, np.bincount(owner, chain.stuck(chains)) > 0, gain)
        self._complete(scores, pairs, gamma)
        return scores

    def _complete(self, scores: Scores, pairs: np.ndarray, gamma: float) -> None:
        """Solve for the values and gains that a quicker method has left as NaN."""
        if (missing := np.isnan(scores.value)).any():
            scores.value[missing] = self._solved(pairs[missing], gamma)
        if self.continuing and (missing := np.isnan(scores.gain)).any():
            scores.gain[missing] = self._solved(pairs[missing], None)

    def _solved(self, pairs: np.ndarray, gamma: float | None) -> np.ndarray:
        """Values, or with no gamma, gains."""
        chains, owner, start = self._side_by_side(pairs)

        def solve(batched: bool) -> np.ndarray:
            if gamma is None:
                x = chain.LongRun(chains, batched=batched).mean(chains.reward)
            else:
                x = chain.values(chains, gamma, batched)
            return np.bincount(owner[start > 0], x[start > 0] * start[start > 0])

        try:
            return solve(self.batched)
        except IllConditioned:
            if len(pairs) == 1:
                return solve(False)
            return np.concatenate([self._solved(half, gamma) for half in np.array_split(pairs, 2)])

    def _side_by_side(self, pairs: np.ndarray) -> tuple[Steps, np.ndarray, np.ndarray]:
        """The states that each policy can reach, as one chain; and for each, its policy and its chance to start."""
        owner = np.repeat(np.arange(len(pairs)), pairs.shape[1])
        steps, start = self.table.take(pairs.ravel()), np.tile(self.start, len(pairs))
        target = steps.target + (owner * pairs.shape[1])[steps.row]
        steps = replace(steps, states=pairs.size, state=np.arange(pairs.size), target=target)
        steps, kept = steps.within(graph.reached(steps.row, steps.target, start > 0))
        return steps, owner[kept], start[kept]

    @np.errstate(invalid="ignore")  # starts worth +inf and -inf have no mean
    def _mean(self, by_start: np.ndarray) -> np.ndarray:
        weights = self.start[self.start > 0]
        return np.asarray((np.ascontiguousarray(by_start).reshape(-1, len(weights)) * weights).sum(1))


def _layers(table: Steps, most: int) -> list[tuple[np.ndarray, Steps]]:
    """Groups of states, with their rows, that lead only to earlier groups. Empty if that takes more than `most`."""
    layers: list[tuple[np.ndarray, Steps]] = []
    waiting = np.ones(table.states, dtype=bool)
    while waiting.any():
        ready = waiting & ~table.any_row(table.any_edge(waiting[table.target]))
        if len(layers) == most or not ready.any():
            return []
        layers.append((np.flatnonzero(ready), table.take(np.flatnonzero(ready[table.state]))))
        waiting &= ~ready
    return layers


def _rounded(x: np.ndarray) -> np.ndarray:
    """To twelve digits, so that policies of equal worth tie, though their sums round differently."""
    fraction, exponent = np.frexp(x)
    return np.asarray(np.ldexp(np.round(fraction * 2**42) / 2**42, exponent))
