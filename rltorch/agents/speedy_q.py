from torch import Tensor

from rltorch.agents.parts import Agent, Random, Transition, Values


class SpeedyQ(Agent):
    """Average the previous values' targets, and take what they have gained since almost whole (Azar et al., 2011)."""

    default_lr = "harmonic"
    shares_tables = False

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.lag = Values(states, actions, fill=0)  # each pair's value before its latest update, less its value now

    def learn(self, t: Transition, random: Random) -> None:
        q = self.Q[t.next_state]
        target = t.reward + t.discount * q.amax(-1)
        previous_target = t.reward + t.discount * (q + self.lag[t.next_state]).amax(-1)

        pair = (t.state, t.action)
        old = self.Q[pair]
        alpha = self.lag.step_size(pair)  # the same as Q's, whose count of visits must go up only once
        self.Q.update(pair, previous_target)
        self.Q.add(pair, (1 - alpha) * (target - previous_target))
        self.lag[pair] = old - self.Q[pair]

    def remarks(self, metrics: dict[str, Tensor]) -> list[str]:
        """Its proof updates all pairs in turn. Where some are far rarer, their gains are taken too often."""
        model, gamma = self.task.model, max(self.task.gammas)
        if model is None or gamma == 1 or "q_error" not in metrics:
            return []
        span = 2 * model.reward.abs().max() / (1 - gamma)  # of all possible returns
        if lost := int((metrics["q_error"] > span).sum()):
            return [f"The values of {lost:,} runs diverged beyond any return. Use lr=constant, or explore more evenly."]
        return []
