"""What a planner remembers of its environment."""

import torch
from torch import Tensor

from rltorch.agents.parts import batch
from rltorch.agents.parts.agent import Transition
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.bookkeeping import NONE, Pairs, Unchecked
from rltorch.agents.parts.explore import pick
from rltorch.agents.parts.flow import repeat
from rltorch.fuse.rng import Random


class Model:
    """The latest outcome of each pair that was tried, to be replayed as a `Transition`.

    A replayed step that terminates has its own state as `next_state`. That row is finite, so `discount` cancels it.
    """

    def __init__(self, states: int, actions: int) -> None:
        self.pairs = Pairs(states, actions)
        # States are listed in the order of first visits, and their outcomes in the order of first tries. A draw thus
        # takes two look-ups, in tables that are as small as they can be.
        self.length = Unchecked()  # of `visited`
        self.visited = Unchecked(states)  # each a pair: the state, and how many outcomes it has less one
        self.outcomes = Unchecked(states * actions, 2)  # the next state, the action and a flag; the reward's bits
        self.place = Unchecked(states, fill=NONE)  # in `visited`
        self.slot = Array(states, actions, dtype=int, fill=NONE, per="copy")  # in `outcomes`

    def record(self, t: Transition) -> None:
        """Replace what was known of this step's pair."""
        slot = self.slot[t.state, t.action]
        slot = repeat(slot == NONE, lambda *_: self._new_slot(t.state, t.action), slot)
        next_state = torch.where(t.terminated, t.state, t.next_state)
        self.outcomes[slot] = self._packed(t.action, t.reward, next_state, t.terminated)

    def assume_idle(self, state: Tensor, actions: Tensor) -> None:
        """Until they are tried, these actions stay in the state and pay nothing. `actions` is bool [batch, actions]."""
        untried = actions & (self.slot[state] == NONE)

        def assume(action: Tensor) -> None:
            never = torch.zeros_like(state, dtype=torch.bool)
            idle = self._packed(action, never.float(), state, never)

            def add(_: Tensor) -> None:
                self.outcomes[self._new_slot(state, action)] = idle

            repeat(pick(untried, action), add)

        repeat(torch.where(untried.any(-1), self.pairs.actions, 0), assume)

    def recall(self, state: Tensor, action: Tensor) -> Transition:
        """The outcome of a pair that has one."""
        return self._replayed(state, self.slot[state, action])

    def sample(self, random: Random) -> Transition:
        """That of a random visited state, and a random action among those known there. Record a step first."""
        place = random.integer(self.length.value)
        state, last = self.pairs.split(self.visited[place])
        return self._replayed(state, place * self.pairs.actions + random.integer(last + 1))

    def _new_slot(self, state: Tensor, action: Tensor) -> Tensor:
        is_new = self.place[state] == NONE
        self.place.put(state, self.length.value, where=is_new)
        self.length.value += is_new
        place = self.place[state]
        nth = torch.where(is_new, 0, self.pairs.split(self.visited[place])[1] + 1)
        self.visited[place] = self.pairs.number(state, nth)
        slot = place * self.pairs.actions + nth
        self.slot[state, action] = slot
        return slot

    def _packed(self, action: Tensor, reward: Tensor, next_state: Tensor, terminated: Tensor) -> Tensor:
        code = 2 * self.pairs.number(next_state, action) + terminated
        return torch.stack([code, reward.float().view(torch.int32)], -1)

    def _replayed(self, state: Tensor, slot: Tensor) -> Transition:
        code, reward = self.outcomes[slot].unbind(-1)
        terminated = (code & 1) == 1
        next_state, action = self.pairs.split(code >> 1)
        discount = torch.where(terminated, 0.0, batch.current().numbers["gamma"])
        truncated = torch.zeros_like(terminated)
        return Transition(state, action, reward.view(torch.float32), next_state, terminated, truncated, discount)
