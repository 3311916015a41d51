from typing import Annotated

import torch

from rltorch.agents.parts import Agent, Array, Model, NonNegative, Random, Transition, Values, repeat
from rltorch.config.checks import whole
from rltorch.fuse.numerics import sqrt


class DynaQ(Agent):
    """Q-learning on each real step, and then on steps replayed from a model (Sutton, 1990)."""

    planning_steps: Annotated[int, whole(0)] = 10  # after each real one
    kappa: NonNegative = 0  # above 0 it is Dyna-Q+: the weight of a bonus for pairs long untried

    shares_tables = False

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.model = Model(states, actions)
        self.is_plus = bool(torch.as_tensor(self.kappa).any())
        if self.is_plus:
            self.last_tried = Array(states, actions, dtype=int)

    def learn(self, t: Transition, random: Random) -> None:
        self.update(t)
        self.model.record(t)
        self.model.assume_idle(t.state, self.legal(t.state) & (self.kappa > 0))
        if self.is_plus:
            self.last_tried[t.state, t.action] = self.clock.steps
        repeat(self.planning_steps, lambda _: self.plan(random))

    def plan(self, random: Random) -> None:
        t = self.model.sample(random)
        if self.is_plus:
            tau = self.clock.steps - self.last_tried[t.state, t.action]
            t = t._replace(reward=t.reward + self.kappa * sqrt(tau.float()))
        self.update(t)

    def update(self, t: Transition) -> None:
        best = self.Q[t.next_state].amax(-1)
        self.Q.update((t.state, t.action), t.reward + t.discount * best)
