"""Behaviour policies: how action values become choices.

Everywhere here `q` is [batch, actions], with -inf for each illegal action. `legal` has the
same shape, or is None if all actions are. A policy's level, such as epsilon, is [batch] or one number.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from rltorch.fuse import numerics
from rltorch.fuse.rng import Random

LOWEST = torch.finfo(torch.float32).min


def masked(q: Tensor, legal: Tensor | None) -> Tensor:
    return q if legal is None else torch.where(legal, q, -math.inf)


def is_best(q: Tensor) -> Tensor:
    return q == q.amax(-1, keepdim=True)


def count(mask: Tensor) -> Tensor:
    return mask.sum(-1, dtype=torch.int32)


def pick(values: Tensor, index: Tensor, dim: int = 1) -> Tensor:
    """`values[i, index[i]]` for each i."""
    shape = [1 if k == dim else size for k, size in enumerate(values.shape)]
    return values.gather(dim, index.long().view(-1, *[1] * (values.ndim - 1)).expand(shape)).squeeze(dim)


def expectation(probs: Tensor, values: Tensor) -> Tensor:
    """The mean of `values` under `probs`. An action of probability 0 counts for nothing, even at -inf."""
    return numerics.total(torch.where(probs > 0, probs * values, 0.0))


class Behaviour(Protocol):
    def probs(self) -> Tensor:
        """[batch, actions]"""

    def expected_value(self) -> Tensor:
        """The sum over actions of `probs() * q`."""

    def sample(self, random: Random) -> Tensor: ...


@dataclass(frozen=True)
class EpsilonGreedy:
    """With probability epsilon any legal action, otherwise a best one."""

    q: Tensor
    legal: Tensor | None
    epsilon: Tensor

    def by_chance(self) -> Tensor:
        """The probability that exploring gives each legal action."""
        return self.epsilon / (self.q.shape[1] if self.legal is None else count(self.legal))

    def probs(self) -> Tensor:
        best, by_chance = is_best(self.q), self.by_chance()
        by_choice = (1 - self.epsilon) / count(best)
        probs = torch.where(best, (by_chance + by_choice)[:, None], by_chance[..., None])
        return probs if self.legal is None else torch.where(self.legal, probs, 0.0)

    def expected_value(self) -> Tensor:
        legal_q = self.q if self.legal is None else torch.where(self.legal, self.q, 0.0)
        return (1 - self.epsilon) * self.q.amax(-1) + self.by_chance() * numerics.total(legal_q)

    def sample(self, random: Random) -> Tensor:
        good_enough = torch.where(random.uniform() < self.epsilon, LOWEST, self.q.amax(-1))
        return random.choice(self.q >= good_enough[:, None])


@dataclass(frozen=True)
class Boltzmann:
    """Each action in proportion to exp(q / temperature). Temperature 0 is greedy."""

    q: Tensor
    temperature: Tensor

    def weights(self) -> Tensor:
        advantage = self.q - self.q.amax(-1, keepdim=True)
        return torch.where(is_best(self.q), 1.0, numerics.exp(advantage * (1 / self.temperature[..., None])))

    def probs(self) -> Tensor:
        weights = self.weights()
        return weights * (1 / numerics.total(weights)[:, None])

    def expected_value(self) -> Tensor:
        return expectation(self.probs(), self.q)

    def sample(self, random: Random) -> Tensor:
        return random.weighted(self.weights())


@dataclass(frozen=True)
class UpperConfidence:
    """A best action after a bonus of c sqrt(ln t / n), for one tried n times before the state's t-th visit.

    Untried actions come first (Auer, Cesa-Bianchi and Fischer, 2002).
    """

    q: Tensor
    tried: Tensor  # int32 [batch, actions]
    c: Tensor

    def hopes(self) -> Tensor:
        log_visits = numerics.log((count(self.tried) + 1).float())
        bonus = self.c[..., None] * numerics.sqrt(log_visits[:, None] / self.tried.clamp(min=1))
        return torch.where((self.tried == 0) & (self.q > -math.inf), math.inf, self.q + bonus)

    def probs(self) -> Tensor:
        best = is_best(self.hopes())
        return best.float() / count(best)[:, None]

    def expected_value(self) -> Tensor:
        return expectation(self.probs(), self.q)

    def sample(self, random: Random) -> Tensor:
        return random.argmax(self.hopes())
