"""Agents that follow a table of actions, and learn what it is worth."""

from typing import Annotated, Any

import torch
from torch import Tensor

from rltorch.agents.parts.agent import Agent
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.explore import count, pick
from rltorch.agents.parts.values import Values
from rltorch.config import checks
from rltorch.fuse.rng import Random

RANDOM = -1  # in a table of actions: any legal one


def follow(action: Tensor, legal: Tensor, random: Random) -> Tensor:
    """The action, or any legal one where it is RANDOM or illegal."""
    return torch.where(_can_take(action, legal), action, random.choice(legal))


def _can_take(action: Tensor, legal: Tensor) -> Tensor:
    return (action != RANDOM) & pick(legal, action.clamp(min=0))


class Predictor(Agent):
    """Learns `self.V`, the value of `policy`, while following it."""

    policy: Annotated[Any, checks.a_policy] = "random"  # random, optimal, a run folder, or module:function

    estimates = "policy"
    explores = False

    def setup(self, states: int, actions: int) -> None:
        self.V = Values(states)
        self.task.evaluated = chosen = self.task.load_policy(self.policy)
        self.actions = None if chosen is None else Array(states, dtype=torch.int32, fill=chosen)

    def state_values(self, state: Tensor) -> Tensor:
        return self.V[state]

    def act(self, state: Tensor, random: Random) -> Tensor:
        if self.actions is None:
            return random.choice(self.legal(state))
        return follow(self.actions[state], self.legal(state), random)

    def probability(self, state: Tensor, action: Tensor) -> Tensor:
        """[batch]: that of the policy taking this legal action."""
        legal = self.legal(state)
        by_chance = 1 / count(legal)
        if self.actions is None:
            return by_chance
        chosen = self.actions[state]
        return torch.where(_can_take(chosen, legal), (action == chosen).float(), by_chance)
