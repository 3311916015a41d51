from torch import Tensor

from rltorch.agents.parts import (
    Agent,
    Count,
    Model,
    NonNegative,
    Predecessors,
    PriorityQueue,
    Random,
    Transition,
    Values,
    repeat,
)


class PrioritizedSweeping(Agent):
    """Plan backward from the values that changed, the largest error first (Moore and Atkeson, 1993)."""

    planning_steps: Count = 5  # at most, after each real one
    theta: NonNegative = 0.0001  # a pair is queued if its error is above this

    default_alpha = 0.5  # small steps would leave each pair with an error, and the queue never empty
    shares_tables = False

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.model = Model(states, actions)
        self.predecessors = Predecessors(states, actions)
        self.queue = PriorityQueue(states, actions)

    def learn(self, t: Transition, random: Random) -> None:
        self.model.record(t)
        self.predecessors.record(t)
        self.prioritize(t)
        repeat(self.planning_steps, lambda _: self.plan(), until=self.queue.is_empty)

    def plan(self) -> None:
        t = self.model.recall(*self.queue.pop())
        self.Q.update((t.state, t.action), self.target(t))
        self.predecessors.for_each(t.state, lambda state, action: self.prioritize(self.model.recall(state, action)))

    def prioritize(self, t: Transition) -> None:
        priority = (self.target(t) - self.Q[t.state, t.action]).abs()
        self.queue.push(t.state, t.action, priority, where=priority > self.theta)

    def target(self, t: Transition) -> Tensor:
        return t.reward + t.discount * self.Q[t.next_state].amax(-1)
