from rltorch.agents.parts import Agent, Random, Share, TraceKind, Traces, Transition, Values


class SarsaLambda(Agent):
    """SARSA that passes each error back to the actions that led to it (Rummery and Niranjan, 1994)."""

    lam: Share = 0.9  # * lambda: traces fade by gamma times this
    traces: TraceKind = "replacing"  # or accumulating, or true_online

    estimates = "behaviour"
    chooses_first = True
    shares_tables = False

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.z = Traces(self.Q, self.gamma * self.lam, self.traces)

    def learn(self, t: Transition, random: Random) -> None:
        taken = self.Q[t.next_state, t.next_action]
        delta = t.reward + t.discount * taken - self.Q[t.state, t.action]
        self.z.update((t.state, t.action), delta, taken)
        self.z.clear(where=t.over)

    def abandon_episode(self) -> None:
        self.z.clear()
