from rltorch.agents.parts import Predictor, Random, Share, TraceKind, Traces, Transition


class TDLambda(Predictor):
    """Learn a policy's value, passing each error back to the states that led to it (Sutton, 1988)."""

    lam: Share = 0.9  # * lambda: traces fade by gamma times this
    traces: TraceKind = "accumulating"  # or replacing, or true_online

    shares_tables = False

    def setup(self, states: int, actions: int) -> None:
        super().setup(states, actions)
        self.z = Traces(self.V, self.gamma * self.lam, self.traces)

    def learn(self, t: Transition, random: Random) -> None:
        next_value = self.V[t.next_state]
        delta = t.reward + t.discount * next_value - self.V[t.state]
        self.z.update(t.state, delta, next_value)
        self.z.clear(where=t.over)

    def abandon_episode(self) -> None:
        self.z.clear()
