"""Everything that one copy of the environment carries from step to step.

Each tensor is [copies]. Copies are ordered by setting, then seed, then copy within the run.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rltorch.agents.parts.batch import Clock
from rltorch.envs.base import Position
from rltorch.fuse.rng import Stream


class Tally(NamedTuple):
    steps: Tensor  # int32, taken in all
    episodes: Tensor  # int32, finished in all
    age: Tensor  # int32, steps of the present episode
    score: Tensor  # undiscounted return of the present episode
    earned: Tensor  # sum of rewards since the monitor last looked
    amounts: dict[str, Tensor]  # float64 sums over the choices made, by metric

    def after(self, reward: Tensor, over: Tensor, amounts: dict[str, Tensor]) -> "Tally":
        return Tally(
            steps=self.steps + 1,
            episodes=self.episodes + over,
            age=torch.where(over, 0, self.age + 1),
            score=torch.where(over, 0.0, self.score + reward),
            earned=self.earned + reward,
            amounts={name: total + amounts[name] for name, total in self.amounts.items()},
        )

    @property
    def clock(self) -> Clock:
        return Clock(self.steps, self.episodes, self.age)


class Copies(NamedTuple):
    run: Tensor  # int32, the tables that this copy feeds
    copy: Tensor  # int32, its number within the run
    quota: Tensor  # int32, the steps or episodes after which it waits
    stream: Stream
    numbers: dict[str, Tensor]  # those that differ between settings
    position: Position
    action: Tensor  # int32, the one that it takes next
    tally: Tally
    variables: dict[str, Tensor]  # the agent's arrays of one value, and the sum of its errors
