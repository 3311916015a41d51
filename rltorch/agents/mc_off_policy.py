from typing import Literal

from torch import Tensor

from rltorch.agents.mc_eval import MonteCarloEvaluation
from rltorch.agents.parts import Array, Random, Transition, WeightedAverage


class OffPolicyMonteCarlo(MonteCarloEvaluation):
    """Play at random, and weigh each return by how much likelier the policy is to earn it (importance sampling)."""

    sampling: Literal["weighted", "ordinary"] = "weighted"  # or ordinary, which is unbiased and varies more
    starts: Literal["auto", "all", "env"] = "env"  # or all: every state

    def setup(self, states: int, actions: int) -> None:
        super().setup(states, actions)
        self.rho = Array(max(self.lengths), per="copy")  # pi / b, for each step of the episode
        self.W = Array(per="copy")  # their product, from the step that was last walked back to
        if self.sampling == "weighted":
            self.average = WeightedAverage(self.V)

    def act(self, state: Tensor, random: Random) -> Tensor:
        return random.choice(self.legal(state))

    def learn(self, t: Transition, random: Random) -> None:
        b = 1 / self.legal(t.state).sum(-1)
        self.rho[self.episode.length.value] = self.probability(t.state, t.action) / b
        self.W.value = 1
        super().learn(t, random)

    def catch_up(self, random: Random) -> None:
        self.W.value *= self.rho[self.episode.length.value - 1]  # of the step that comes next on the way back
        super().catch_up(random)

    def learn_return(self, cell: tuple[Tensor, ...], G: Tensor) -> None:
        if self.sampling == "ordinary":
            self.V.update(cell, self.W.value * G)
        else:
            self.average.update(cell, G, self.W.value)
