from torch import Tensor

from rltorch import exact
from rltorch.agents.parts import Count, MonteCarlo, Predictor

SHORTEST, LONGEST = 1_000, 100_000  # of the default max_length
LIFETIMES = 5  # a random walk outlasts five mean lengths once in 150


class MonteCarloEvaluation(MonteCarlo, Predictor):
    """Average the returns that a policy earns from each state."""

    max_length: Count | None = None  # steps after which an episode is cut; enough for nearly all to end

    def setup(self, states: int, actions: int) -> None:
        super().setup(states, actions)
        lengths = {gamma: self.max_length or self.enough_steps(gamma) for gamma in set(self.task.gammas)}
        if self.task.model is None or self.task.limit_was_set:  # or else play on, as the true values do
            lengths = {gamma: self.task.within_limit(length) for gamma, length in lengths.items()}
        self.lengths = [lengths[gamma] for gamma in self.task.gammas]
        if len(set(self.lengths)) == 1:
            self.max_length = self.lengths[0]
        self.learn_returns(self.V, self.lengths)

    def enough_steps(self, gamma: float) -> int:
        """An average of cut returns is slow to forget `q_init`, so let nearly all episodes end."""
        model = self.task.model
        if model is None or SHORTEST * (1 - gamma) >= LIFETIMES:  # the discount then leaves nothing of the rest
            return SHORTEST
        if self.task.evaluated is None:
            needed = round(LIFETIMES * exact.random_walk_length(model, gamma))
        else:
            needed = int(exact.reachable(model).sum()) if model.deterministic else 0
        return min(max(needed, SHORTEST), LONGEST)

    def worth(self, state: Tensor) -> Tensor:
        return self.V[state]

    def remarks(self, metrics: dict[str, Tensor]) -> list[str]:
        for gamma, longest, lengths in zip(self.task.gammas, self.lengths, metrics["episode_length"], strict=True):
            if gamma**longest > 0.01 and lengths.nanmedian() > longest / 2:
                return [
                    f"Many episodes were cut at {longest:,} steps, which pulls the values toward q_init. "
                    "Raise algo.max_length and any time limit, or use lr=polynomial."
                ]
        return []
