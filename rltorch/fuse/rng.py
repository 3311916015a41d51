"""Random numbers as a hash of (seed, run, copy, step), in integer tensor operations.

With no generator state to share, a run draws the same numbers alone, in any batch, on either
backend and after a resume. Integer overflow wraps, which the hashes rely on.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rltorch.fuse import numerics
from rltorch.fuse.primitives import count_true, nth_true

GOLDEN = 0x9E3779B9  # 2^32 over the golden ratio


def _signed(value: int, bits: int) -> int:
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _fold(x: Tensor, by: int) -> Tensor:
    """`x ^ (x >> by)` as on unsigned integers."""
    return x ^ ((x >> by) & (2 ** (8 * x.dtype.itemsize - by) - 1))


def _mix32(x: Tensor) -> Tensor:
    """Chris Wellons's `lowbias32` hash."""
    x = _fold(x, 16) * 0x7FEB352D
    x = _fold(x, 15) * _signed(0x846CA68B, 32)
    return _fold(x, 16)


def _mix64(x: Tensor) -> Tensor:
    """One step of SplitMix64 (Steele, Lea and Flood, 2014)."""
    x = _fold(x + _signed(0x9E3779B97F4A7C15, 64), 30) * _signed(0xBF58476D1CE4E5B9, 64)
    x = _fold(x, 27) * _signed(0x94D049BB133111EB, 64)
    return _fold(x, 31)


def identity(seed: int, run: Tensor, copy: Tensor) -> Tensor:
    """The int64 that names a copy's stream."""
    return _mix64(_mix64(_mix64(torch.full_like(run, seed, dtype=torch.int64)) + run) + copy)


class Purpose(IntEnum):
    """Each use of randomness within a step draws its own word."""

    ACTION = 0
    OUTCOME = 1
    ALIAS = 2
    NOISE = 3
    LEARNING = 4
    RESET = 5


class Bits(NamedTuple):
    """32 random bits for each element of a batch."""

    raw: Tensor  # int32

    def again(self) -> "Bits":
        """A second draw for the price of one multiplication.

        The two form a golden-ratio lattice: each is uniform, and the probability of any pair of
        ranges is right to about 1e-8. This holds for a pair only, so call it once on a word.
        """
        return Bits(self.raw * _signed(GOLDEN, 32))

    def top24(self) -> Tensor:
        return (self.raw >> 8) & 0xFFFFFF

    def uniform(self) -> Tensor:
        """A float in [0, 1), on a grid of 2^-24."""
        return self.top24().float() * 2.0**-24

    def below(self, n: Tensor | int, at_most: int) -> Tensor:
        """An int32 in [0, n), where no n exceeds `at_most`."""
        if at_most <= 128:
            return (self.top24() * n) >> 24
        if at_most < 4096:
            return (self.top24().float() * (n * 2.0**-24)).int()
        return (((self.raw.long() & 0xFFFFFFFF) * n) >> 32).int()

    def normal(self) -> Tensor:
        """A standard normal float, by the Box-Muller method."""
        radius = numerics.power(1e-30 - 2 * numerics.log(self.uniform() + 2.0**-25), 0.5)
        angle = (self.again().uniform() - 0.5) * math.pi
        sine = [(-1) ** k / math.factorial(2 * k + 1) for k in range(6)]
        return radius * angle * numerics.polynomial(angle * angle, sine)


class Draws(NamedTuple):
    """The randomness of one step."""

    counter: Tensor  # int32
    spare: Bits | None = None  # the same at every step, and independent of the counter

    def bits(self, purpose: int) -> Bits:
        return Bits(_mix32(self.counter ^ _signed(purpose * GOLDEN, 32)))


class Stream(NamedTuple):
    """A copy's 64-bit identity, as the start and the odd stride of a counter."""

    start: Tensor  # int32
    stride: Tensor  # int32

    @classmethod
    def of(cls, identity: Tensor) -> "Stream":
        return cls(identity.int(), (identity >> 32).int() | 1)

    def at(self, step: Tensor) -> Draws:
        return Draws(self.start + step * self.stride, Bits(self.stride))


class Random:
    """Random numbers for a batch. Each call gives a fresh [batch] draw, and a run's draws depend only on its seed."""

    def __init__(self, draws: Draws, purpose: int = Purpose.LEARNING) -> None:
        self.draws, self.purpose = draws, purpose
        self.used = 0  # words
        self.spare: Bits | None = None
        self.bounds: dict[int, tuple[Tensor, int]] = {}  # by id: integers that are known to lie from 0 to below a bound

    def uniform(self, low: Any = 0, high: Any = 1, size: int | None = None) -> Tensor:
        """A float from `low` to `high`, or a row of `size` of them."""
        share = self._bits().uniform() if size is None else torch.stack([self.uniform() for _ in range(size)], -1)
        if isinstance(low, int) and isinstance(high, int) and (low, high) == (0, 1):
            return share
        return low + (high - low) * share

    def normal(self, *, size: int | None = None) -> Tensor:
        """A float with mean 0 and standard deviation 1, or a row of `size` of them."""
        return self._word().normal() if size is None else torch.stack([self.normal() for _ in range(size)], -1)

    def integer(self, n: Tensor | int) -> Tensor:
        """One of 0 to n - 1."""
        if isinstance(n, Tensor):
            return self._bits().below(n, at_most=2**31)
        return self.trust(self._bits().below(int(n), at_most=int(n)), n)

    def choice(self, allowed: Tensor) -> Tensor:
        """The position of a true flag in each row, each as likely as the next."""
        rank = self._bits().below(count_true(allowed), at_most=allowed.shape[1])
        return self.trust(nth_true(allowed, rank), allowed.shape[1])

    def weighted(self, weights: Tensor) -> Tensor:
        """A position in each row, in proportion to its weight. One row may serve the whole batch."""
        so_far = torch.stack(list(itertools.accumulate(weights.unbind(-1))), -1)
        passed = so_far[..., :-1] <= (self.uniform() * so_far[..., -1])[:, None]
        return self.trust(passed.sum(-1, dtype=torch.int32), weights.shape[-1])

    def argmax(self, values: Tensor) -> Tensor:
        """The position of a greatest value in each row, with ties broken at random."""
        return self.choice(values >= values.amax(-1, keepdim=True))  # x86 tests >= more quickly than ==

    def trust(self, index: Tensor, bound: int) -> Tensor:
        self.bounds[id(index)] = index, bound
        return index

    def branching(self) -> Callable[[Tensor | int], AbstractContextManager[None]]:
        """For code that runs any number of times: within `with branch(i)`, draws are those of its i-th run."""
        start = self._word().raw

        @contextmanager
        def branch(i: Tensor | int) -> Iterator[None]:
            outside = self.draws, self.used, self.spare
            self.draws, self.used, self.spare = Draws(start + i * _signed(0x2C1B3C6D, 32)), 0, None
            yield
            self.draws, self.used, self.spare = outside

        return branch

    def _word(self) -> Bits:
        self.used += 1
        return self.draws.bits(self.purpose + 16 * (self.used - 1))

    def _bits(self) -> Bits:
        """A hash serves two draws."""
        if self.spare is None:
            self.spare = self._word()
            return self.spare
        bits, self.spare = self.spare.again(), None
        return bits
