import torch
from torch import Tensor

from rltorch.agents.parts import Agent, NonNegative, Random, Transition, Values, pick


class WeightedDoubleQ(Agent):
    """Blend the targets of Q-learning and Double Q, by how far the next actions differ (Zhang et al., 2017)."""

    c: NonNegative = 1  # the difference at which both weigh the same. 0 is Q-learning's target

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, 2, actions)

    def action_values(self, state: Tensor) -> Tensor:
        return self.Q[state].mean(1)

    def learn(self, t: Transition, random: Random) -> None:
        one = random.integer(2)
        own, other = self.Q[t.next_state, one], self.Q[t.next_state, 1 - one]
        best = random.argmax(own)
        worst = random.argmax(torch.where(self.legal(t.next_state), -own, -torch.inf))

        gap = (pick(other, best) - pick(other, worst)).abs()
        beta = torch.where(self.c + gap > 0, gap / (self.c + gap), 1.0)
        blend = beta * pick(own, best) + (1 - beta) * pick(other, best)
        self.Q.update((t.state, one, t.action), t.reward + t.discount * blend)
