from rltorch.agents.parts import Agent, Random, Transition, Values


class Sarsa(Agent):
    """Learn the value of the action that will really be taken (Rummery and Niranjan, 1994)."""

    estimates = "behaviour"
    chooses_first = True

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)

    def learn(self, t: Transition, random: Random) -> None:
        taken = self.Q[t.next_state, t.next_action]
        self.Q.update((t.state, t.action), t.reward + t.discount * taken)
