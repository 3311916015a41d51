"""Everything that one copy of the environment carries from step to step.

Each tensor is [copies]. Copies are ordered by setting, then seed, then copy within the run.
"""

from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from rltorch.envs.base import Position
from rltorch.fuse.rng import Stream

Tree = TypeVar("Tree")


class Tally(NamedTuple):
    steps: Tensor  # int32, taken in all
    episodes: Tensor  # int32, finished in all
    age: Tensor  # int32, steps of the present episode
    score: Tensor  # undiscounted return of the present episode
    earned: Tensor  # sum of rewards since the trainer last looked
    error: Tensor  # sum of |target - estimate|, likewise

    def after(self, reward: Tensor, over: Tensor) -> "Tally":
        return Tally(
            steps=self.steps + 1,
            episodes=self.episodes + over,
            age=torch.where(over, 0, self.age + 1),
            score=torch.where(over, 0.0, self.score + reward),
            earned=self.earned + reward,
            error=self.error,
        )


class Trail(NamedTuple):
    """Monte Carlo's place in the trajectory that it is recording or unwinding."""

    length: Tensor  # int32, steps recorded and not yet unwound
    unwinding: Tensor  # bool
    gain: Tensor  # the discounted return from the last step unwound
    serial: Tensor  # int32, tells this trajectory from earlier ones
    stop: Tensor  # int32, the step count at which to unwind and wait, even within an episode


class Copies(NamedTuple):
    run: Tensor  # int32, the table that this copy feeds
    copy: Tensor  # int32, its number within the run
    quota: Tensor  # int32, its share of the budget, in steps or episodes
    stream: Stream
    hyper: dict[str, Tensor]  # its setting, by key
    place: Position
    action: Tensor  # int32, the one that it takes next
    tally: Tally
    trail: Trail | tuple[()] = ()


def select(mask: Tensor, chosen: Tree, otherwise: Tree) -> Tree:
    """`torch.where` on each tensor of a named tuple."""
    result: Tree = tree_map(lambda x, y: x if x is y else torch.where(mask, x, y), chosen, otherwise)
    return result
