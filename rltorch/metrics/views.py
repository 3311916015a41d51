"""What a metric is computed from: the tables of some runs, or sums over their steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from rltorch import exact
from rltorch.errors import UserError
from rltorch.metrics.truth import Truth


class Estimate(NamedTuple):
    """What some runs have learned. All on the CPU."""

    q: Tensor  # [runs, states, actions]
    v: Tensor  # [runs, states]
    actions: Tensor  # int32 [runs, states]: the policy that is graded


class Play(NamedTuple):
    """What each run's graded policy earns from the start. Each is float64 [runs], or None where it is not known."""

    value: Tensor | None = None  # discounted
    total: Tensor | None = None  # undiscounted, over the horizon
    stuck: Tensor | None = None  # 1 if it may never finish, where it should
    per_step: Tensor | None = None
    believed: Tensor | None = None  # without a model: the mean of the run's own V at the starts that were drawn


@dataclass
class Runs:
    """Some runs of one setting, as they stand. A user's metric gets this, and returns one number for each."""

    q: Tensor  # [runs, states, actions]
    v: Tensor  # [runs, states]
    actions: Tensor  # [runs, states]
    setting: dict[str, float]  # the values of the grid's keys
    estimates: str  # as the agent says
    truth: Truth | None
    get_tables: Callable[[], dict[str, Tensor]]
    get_play: Callable[[], Play]

    @cached_property
    def tables(self) -> dict[str, Tensor]:
        """Each that the agent declared, as [runs, ...]."""
        return self.get_tables()

    @cached_property
    def play(self) -> Play:
        return self.get_play()

    @property
    def optimal(self) -> exact.Solution | exact.AverageSolution:
        """With `.q` [states, actions] and `.v` [states]."""
        if self.truth is None or self.truth.optimum is None or self.truth.bounds.partial:
            raise UserError("A metric reads run.optimal, and Q* is not known for this environment.")
        return self.truth.optimum


class Totals(NamedTuple):
    """Sums over each run's steps. float64 [runs]."""

    steps: Tensor
    earned: Tensor
    error: Tensor
    episodes: Tensor
    finished_return: Tensor
    finished_steps: Tensor

    def since(self, before: "Totals") -> "Totals":
        return Totals(*(now - then for now, then in zip(self, before, strict=True)))

    def per_step(self, total: Tensor) -> Tensor:
        return total / torch.where(self.steps > 0, self.steps, math.nan)

    def per_episode(self, total: Tensor) -> Tensor:
        """NaN for a run that finished no episode."""
        return total / torch.where(self.episodes > 0, self.episodes, math.nan)


def row_sums(x: Tensor) -> Tensor:
    """In float64, by NumPy, whose rounding does not depend on the other rows."""
    return torch.from_numpy(x.cpu().double().contiguous().numpy().sum(-1))
