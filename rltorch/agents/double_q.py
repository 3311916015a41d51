from torch import Tensor

from rltorch.agents.parts import Agent, Random, Transition, Values


class DoubleQ(Agent):
    """Choose the next action with one table, and value it with the other (van Hasselt, 2010)."""

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, 2, actions)

    def action_values(self, state: Tensor) -> Tensor:
        return self.Q[state].mean(1)

    def learn(self, t: Transition, random: Random) -> None:
        one = random.integer(2)
        other = 1 - one
        best = random.argmax(self.Q[t.next_state, one])
        self.Q.update((t.state, one, t.action), t.reward + t.discount * self.Q[t.next_state, other, best])
