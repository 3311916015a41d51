from rltorch.agents.parts import Agent, Random, Transition, Values


class QV(Agent):
    """Learn V by TD(0), and Q from the same target (Wiering, 2005)."""

    estimates = "behaviour"

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.V = Values(states)

    def learn(self, t: Transition, random: Random) -> None:
        target = t.reward + t.discount * self.V[t.next_state]
        self.Q.update((t.state, t.action), target)
        self.V.update(t.state, target)
