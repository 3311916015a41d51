from rltorch.agents.parts import Count, Predictor, Random, Steps, Transition, Window


class TDEvaluation(Predictor):
    """Learn a policy's value from n rewards and the estimate that follows them: TD(0), or n-step TD (Sutton, 1988)."""

    n: Count = 1  # rewards before it bootstraps

    def setup(self, states: int, actions: int) -> None:
        super().setup(states, actions)
        self.window = Window(self.n, self.task)
        self.shares_tables = self.n == 1

    def learn(self, t: Transition, random: Random) -> None:
        def update(steps: Steps) -> None:
            G = steps.discounted_return(self.gamma, self.V[t.next_state])
            self.V.update(steps.first.state, G)

        self.window.slide(t, update)

    def abandon_episode(self) -> None:
        self.window.clear()
