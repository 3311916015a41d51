import torch
from torch import Tensor

from rltorch.agents.parts import Count, MonteCarlo, Random, Values


class MonteCarloControl(MonteCarlo):
    """Average the returns of each pair while acting on them, with a soft policy or exploring starts."""

    max_length: Count = 100  # steps after which an episode is cut

    estimates = "behaviour"

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.max_length = self.task.within_limit(self.max_length)
        self.learn_returns(self.Q, self.max_length)

    def act(self, state: Tensor, random: Random) -> Tensor:
        q = self.Q[state]
        if self.starts == "all":  # all actions tie on an episode's first step
            q = torch.where((self.clock.age == 0)[:, None], 0.0, q)
        return self.behaviour(state, q).sample(random)

    def worth(self, state: Tensor) -> Tensor:
        return self.behaviour(state).expected_value()
