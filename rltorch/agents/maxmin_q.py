from torch import Tensor

from rltorch.agents.parts import Agent, Count, Random, Transition, Values


class MaxminQ(Agent):
    """Trust the lowest of several estimates of each action's value (Lan et al., 2020)."""

    tables: Count = 2  # more of them lower the estimates. One is Q-learning

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, self.tables, actions)

    def action_values(self, state: Tensor) -> Tensor:
        return self.Q[state].amin(1)

    def learn(self, t: Transition, random: Random) -> None:
        best = self.action_values(t.next_state).amax(-1)
        self.Q.update((t.state, random.integer(self.tables), t.action), t.reward + t.discount * best)
