from rltorch.agents.parts import Agent, Random, Transition, Values


class ExpectedSarsa(Agent):
    """Learn the mean value of the next action, under the exploring policy (van Seijen et al., 2009)."""

    estimates = "behaviour"

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)

    def learn(self, t: Transition, random: Random) -> None:
        expected = self.behaviour(t.next_state).expected_value()
        self.Q.update((t.state, t.action), t.reward + t.discount * expected)
