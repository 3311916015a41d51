"""Behaviour policies: how action values become choices.

Everywhere here `q` is [batch, actions], with -inf for each illegal action. `legal` has the
same shape, or is None if all actions are.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from rltorch.fuse import numerics
from rltorch.fuse.rng import Bits

LOWEST = torch.finfo(torch.float32).min


def masked(q: Tensor, legal: Tensor | None) -> Tensor:
    return q if legal is None else torch.where(legal, q, -math.inf)


def is_best(q: Tensor) -> Tensor:
    return q == q.amax(-1, keepdim=True)


def count(mask: Tensor) -> Tensor:
    return mask.sum(-1, dtype=torch.int32)


def choose(allowed: Tensor, word: Bits) -> Tensor:
    """One of the allowed actions, each as likely as the next."""
    so_far = allowed.cumsum(-1, dtype=torch.int32)
    rank = word.below(so_far[:, -1], at_most=allowed.shape[1])
    return count(so_far[:, :-1] <= rank[:, None])


def expectation(probs: Tensor, values: Tensor) -> Tensor:
    """The mean of `values` under `probs`. An action of probability 0 counts for nothing, even at -inf."""
    return numerics.total(torch.where(probs > 0, probs * values, 0.0))


class Behaviour(Protocol):
    def __init__(self, q: Tensor, legal: Tensor | None, level: Tensor) -> None: ...

    def probs(self) -> Tensor: ...

    def expected_value(self) -> Tensor:
        """The sum over actions of `probs() * q`."""

    def sample(self, word: Bits) -> Tensor: ...


@dataclass(frozen=True)
class EpsilonGreedy:
    """With probability epsilon any legal action, otherwise a best one."""

    q: Tensor
    legal: Tensor | None
    epsilon: Tensor  # [batch]

    def by_chance(self) -> Tensor:
        """The probability that exploring gives each legal action."""
        return self.epsilon / (self.q.shape[1] if self.legal is None else count(self.legal))

    def probs(self) -> Tensor:
        best, by_chance = is_best(self.q), self.by_chance()
        by_choice = (1 - self.epsilon) / count(best)
        probs = torch.where(best, (by_chance + by_choice)[:, None], by_chance[:, None])
        return probs if self.legal is None else torch.where(self.legal, probs, 0.0)

    def expected_value(self) -> Tensor:
        legal_q = self.q if self.legal is None else torch.where(self.legal, self.q, 0.0)
        return (1 - self.epsilon) * self.q.amax(-1) + self.by_chance() * numerics.total(legal_q)

    def sample(self, word: Bits) -> Tensor:
        good_enough = torch.where(word.uniform() < self.epsilon, LOWEST, self.q.amax(-1))
        return choose(self.q >= good_enough[:, None], word.again())


@dataclass(frozen=True)
class Boltzmann:
    """Each action in proportion to exp(q / temperature). Temperature 0 is greedy."""

    q: Tensor
    legal: Tensor | None
    temperature: Tensor  # [batch]

    def weights(self) -> Tensor:
        advantage = self.q - self.q.amax(-1, keepdim=True)
        return torch.where(is_best(self.q), 1.0, numerics.exp(advantage * (1 / self.temperature[:, None])))

    def probs(self) -> Tensor:
        weights = self.weights()
        return weights * (1 / numerics.total(weights)[:, None])

    def expected_value(self) -> Tensor:
        return expectation(self.probs(), self.q)

    def sample(self, word: Bits) -> Tensor:
        so_far = torch.stack(list(itertools.accumulate(self.weights().unbind(-1))), -1)
        return count(so_far[:, :-1] <= (word.uniform() * so_far[:, -1])[:, None])


BEHAVIOURS: dict[str, type[Behaviour]] = {"epsilon_greedy": EpsilonGreedy, "boltzmann": Boltzmann}
