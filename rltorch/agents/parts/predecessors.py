"""A model read backward: which pairs lead to each state."""

from collections.abc import Callable

import torch
from torch import Tensor

from rltorch.agents.parts.agent import Transition
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.bookkeeping import NONE, Pairs, Unchecked
from rltorch.agents.parts.flow import repeat


class Predecessors:
    """For each state, the pairs whose latest step led there without terminating.

    Each state has a doubly linked list, so a pair whose outcome changes moves at a fixed cost.
    """

    def __init__(self, states: int, actions: int) -> None:
        self.pairs = Pairs(states, actions)
        self.leads_to = Array(states, actions, dtype=int, fill=NONE, per="copy")
        self.first = Array(states, dtype=int, fill=NONE, per="copy")
        self.before = Unchecked(self.pairs.size)
        self.after = Unchecked(self.pairs.size)

    def record(self, t: Transition) -> None:
        """Replace what was known of this step's pair."""
        old, new = self.leads_to[t.state, t.action], torch.where(t.terminated, NONE, t.next_state)

        def move(_: Tensor) -> None:
            pair = self.pairs.number(t.state, t.action)
            repeat(old != NONE, lambda _: self._remove(pair, old))
            repeat(new != NONE, lambda _: self._insert(pair, new))
            self.leads_to[t.state, t.action] = new

        repeat(old != new, move)

    def for_each(self, state: Tensor, visit: Callable[[Tensor, Tensor], None]) -> None:
        """Call `visit(its state, its action)` for each pair that leads to this state."""

        def step(_: Tensor, pair: Tensor) -> Tensor:
            visit(*self.pairs.split(pair.clamp(min=0)))  # eager runs that have finished still read
            return self.after[pair]

        repeat(self.pairs.size, step, self.first[state], until=lambda pair: pair == NONE)

    def _remove(self, pair: Tensor, state: Tensor) -> None:
        before, after = self.before[pair], self.after[pair]
        self.first.put(state, after, where=before == NONE)
        self.after.put(before, after, where=before != NONE)
        self.before.put(after, before, where=after != NONE)

    def _insert(self, pair: Tensor, state: Tensor) -> None:
        after = self.first[state]
        self.before[pair] = NONE
        self.after[pair] = after
        self.before.put(after, pair, where=after != NONE)
        self.first[state] = pair
