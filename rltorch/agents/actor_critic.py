import torch
from torch import Tensor
from torch.nn.functional import one_hot

from rltorch.agents.parts import Agent, Boltzmann, NonNegative, Random, Transition, Values


class ActorCritic(Agent):
    """Learn V by TD(0), and move a softmax policy toward the actions that beat it (Sutton and Barto, 13.5).

    As is usual, the actor's step leaves out the book's factor gamma^t, under which late states hardly learn.
    """

    beta: NonNegative = 0.03  # the actor's step size. The critic's is lr

    estimates = "nothing"
    explores = False
    shares_tables = False

    def setup(self, states: int, actions: int) -> None:
        self.H = Values(states, actions)  # preferences
        self.V = Values(states)

    def action_values(self, state: Tensor) -> Tensor:
        return self.H[state]

    def state_values(self, state: Tensor) -> Tensor:
        return self.V[state]

    def policy(self, state: Tensor) -> Boltzmann:
        return Boltzmann(self.H[state], temperature=torch.ones_like(state, dtype=torch.float32))

    def act(self, state: Tensor, random: Random) -> Tensor:
        return self.policy(state).sample(random)

    def learn(self, t: Transition, random: Random) -> None:
        delta = self.V.update(t.state, t.reward + t.discount * self.V[t.next_state])
        gradient = one_hot(t.action.long(), self.task.actions) - self.policy(t.state).probs()  # of ln pi(action)
        self.H.add(t.state, (self.beta * delta)[:, None] * gradient)
