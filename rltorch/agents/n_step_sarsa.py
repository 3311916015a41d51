from rltorch.agents.parts import Agent, Count, Random, Steps, Transition, Values, Window


class NStepSarsa(Agent):
    """Learn from n rewards and the value of the action taken after them (Sutton and Barto, section 7.2)."""

    n: Count = 4  # rewards before it bootstraps

    estimates = "behaviour"
    chooses_first = True
    shares_tables = False

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.window = Window(self.n, self.task)

    def learn(self, t: Transition, random: Random) -> None:
        def update(steps: Steps) -> None:
            G = steps.discounted_return(self.gamma, self.Q[t.next_state, t.next_action])
            self.Q.update((steps.first.state, steps.first.action), G)

        self.window.slide(t, update)

    def abandon_episode(self) -> None:
        self.window.clear()
