from rltorch.agents.parts import Agent, Random, Transition, Values


class QLearning(Agent):
    """Learn the value of the best next action (Watkins, 1989)."""

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)

    def learn(self, t: Transition, random: Random) -> None:
        best = self.Q[t.next_state].amax(-1)
        self.Q.update((t.state, t.action), t.reward + t.discount * best)
