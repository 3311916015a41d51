from torch import Tensor

from rltorch.agents.parts import Agent, Array, Random, Share, Transition, Values, onward_state


class DifferentialSarsa(Agent):
    """Learn the reward per step, and how much more each action earns, undiscounted (Sutton and Barto, 10.3).

    An episode that terminates is followed at once by the next, as in `algo=average_reward`.
    """

    beta: Share = 0.01  # the step size of the reward per step

    estimates = "gain"
    chooses_first = True
    shares_tables = False

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.gain = Array()

    def learn(self, t: Transition, random: Random) -> None:
        taken = self.Q[onward_state(), t.next_action]
        delta = self.Q.update((t.state, t.action), t.reward - self.gain.value + taken)
        self.gain.value += self.beta * delta

    def final_metrics(self) -> dict[str, Tensor]:
        return {"estimated_gain": self.gain.whole}
