from rltorch.agents.parts import Agent, Random, Share, TraceKind, Traces, Transition, Values


class WatkinsQ(Agent):
    """Q-learning that passes each error back, as far as the last action that was not greedy (Watkins, 1989)."""

    lam: Share = 0.9  # * lambda: traces fade by gamma times this
    traces: TraceKind = "replacing"  # or accumulating, or true_online

    chooses_first = True
    shares_tables = False

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.z = Traces(self.Q, self.gamma * self.lam, self.traces)

    def learn(self, t: Transition, random: Random) -> None:
        best = self.Q[t.next_state].amax(-1)
        explores = self.Q[t.next_state, t.next_action] < best
        delta = t.reward + t.discount * best - self.Q[t.state, t.action]
        self.z.update((t.state, t.action), delta, best)
        self.z.clear(where=t.over | explores)

    def abandon_episode(self) -> None:
        self.z.clear()
