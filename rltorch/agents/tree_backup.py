from torch import Tensor

from rltorch.agents.parts import Agent, Count, Random, Steps, Transition, Values, Window, pick
from rltorch.agents.parts.window import Step


class TreeBackup(Agent):
    """Learn the greedy policy's values from up to n steps, as far as they follow it (Precup et al., 2000)."""

    n: Count = 4  # steps in the tree

    chooses_first = True
    shares_tables = False

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.window = Window(self.n, self.task)

    def learn(self, t: Transition, random: Random) -> None:
        def update(steps: Steps) -> None:
            first = steps.first
            G = steps.back_up(self.Q[t.next_state].amax(-1), through=self.branch)
            self.Q.update((first.state, first.action), first.reward + self.gamma * G)

        self.window.slide(t, update)

    def branch(self, step: Step, G: Tensor) -> Tensor:
        """The greedy policy's return from a step's state. The action taken leads on to G, and the others are leaves."""
        q = self.Q[step.state]
        best = q.amax(-1)
        greedy = (q == best[:, None]).float()
        pi = pick(greedy, step.action) / greedy.sum(-1)
        return pi * (step.reward + self.gamma * G) + (1 - pi) * best

    def abandon_episode(self) -> None:
        self.window.clear()
