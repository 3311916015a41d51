"""The record of one run: the draws that it met, and the option that each took."""

import random
from collections.abc import Hashable, Sequence
from typing import NamedTuple, NoReturn

from rltorch.envs.gym.discovery.signals import Doubt, Halt

Script = tuple[int, ...]  # the option that each draw takes
Weights = Sequence[float]  # the probability of each option
Draw = tuple[Weights, Hashable]  # with its place in the code, where loops are looked for


class Trace(NamedTuple):
    """One that was halted has no result, and its last draw has no choice."""

    result: Hashable
    choices: Script
    draws: list[Draw]

    @property
    def halted(self) -> bool:
        return len(self.draws) > len(self.choices)

    def check_replay(self, expected: list[Draw]) -> None:
        """Equal choices must have led to equal draws."""
        if self.draws[: len(expected)] != expected:
            raise Doubt("from one state it does not always make the same draws, so it keeps state somewhere else")


class Leaf(NamedTuple):
    """A path that ends with a result, or else comes back to the draw after its first `back_to` choices."""

    choices: Script
    probability: float
    result: Hashable = None
    back_to: int | None = None


# Ways to go on where a script ends.


def first(weights: Weights) -> int:
    return next(choice for choice, weight in enumerate(weights) if weight > 0)


def at_random(rng: random.Random, weights: Weights) -> int:
    return rng.choices(range(len(weights)), weights)[0]


def halt(weights: Weights) -> NoReturn:
    raise Halt
