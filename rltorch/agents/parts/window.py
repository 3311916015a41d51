"""The last n steps of an episode, each of which waits for its n-step return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rltorch.agents.parts import batch
from rltorch.agents.parts.agent import Task, Transition
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.bookkeeping import trusted
from rltorch.agents.parts.flow import repeat, when

UNROLLED = 16  # up to this n, all runs work through a full window together. Beyond it each loops by itself


class Step(NamedTuple):
    """Each field is [batch]."""

    state: Tensor
    action: Tensor
    reward: Tensor


class Window:
    """Holds each step back until n - 1 more have followed it, or the episode is over."""

    def __init__(self, n: int, task: Task) -> None:
        self.n, self.task = task.within_limit(n), task
        self.slots = 1 << (self.n - 1).bit_length()  # a ring, which wraps cheaply at a power of two
        self.pairs = Array(self.slots, 2, dtype=torch.int32, per="copy")
        self.rewards = Array(self.slots, per="copy")
        self.waiting = Array(dtype=torch.int32, per="copy")
        # A short window is shifted along in registers, and goes into the ring only when an episode is over.
        earlier = self.n - 1 if self.n <= UNROLLED else 0
        self.recent = [[Array(dtype=kind, per="copy") for kind in (int, int, float)] for _ in range(earlier)]

    def slide(self, t: Transition, update: Callable[["Steps"], object]) -> None:
        """Take in a step, and call `update` for each step whose wait is over, oldest first."""
        latest = Step(t.state, t.action, t.reward)
        if self.n == 1:
            update(Steps([latest].__getitem__, 1))
            return

        waiting = self.waiting.value + 1
        full = waiting == self.n
        self.waiting.value = torch.where(t.over, 0, waiting - full.int())
        if self.n > UNROLLED:
            self._to_ring(0, latest)
            self._update_oldest(torch.where(t.over, waiting, full.int()), waiting, update)
            return

        steps, left = self._shift_in(latest), waiting - full.int()
        with batch.current().restricted(full):
            update(Steps(steps.__getitem__, self.n))

        def update_the_rest() -> None:
            for ago, step in enumerate(steps[:-1]):
                self._to_ring(ago, step)
            self._update_oldest(left, left, update)

        when(t.over, update_the_rest)

    def clear(self) -> None:
        self.waiting.value = 0

    def _update_oldest(self, count: Tensor, waiting: Tensor, update: Callable[["Steps"], object]) -> None:
        """So many of the steps that are waiting in the ring."""
        repeat(count, lambda done: update(Steps(self._from_ring, waiting - done)))

    def _shift_in(self, latest: Step) -> list[Step]:
        """The last n steps, starting from the latest."""
        steps = [latest, *(self._trusted(*(field.value for field in fields)) for fields in self.recent)]
        for fields, step in zip(self.recent, steps, strict=False):
            for field, value in zip(fields, step, strict=True):
                field.value = value
        return steps

    def _to_ring(self, ago: int, step: Step) -> None:
        self.pairs[self._slot(ago)] = torch.stack([step.state, step.action], -1)
        self.rewards[self._slot(ago)] = step.reward

    def _from_ring(self, ago: Tensor | int) -> Step:
        state, action = self.pairs[self._slot(ago)].unbind(-1)
        return self._trusted(state, action, self.rewards[self._slot(ago)])

    def _trusted(self, state: Tensor, action: Tensor, reward: Tensor) -> Step:
        return Step(trusted(state, self.task.states), trusted(action, self.task.actions), reward)

    def _slot(self, ago: Tensor | int) -> Tensor:
        return trusted((batch.current().clock.steps - ago) & (self.slots - 1), self.slots)


@dataclass
class Steps:
    """A step that is due for its update, and those that have followed it."""

    ago: Callable[[Any], Step]  # the step that came so many before the latest
    length: Tensor | int  # n, or fewer at the end of an episode

    def __post_init__(self) -> None:
        self.first = self.ago(self.length - 1)

    def back_up(self, value: Tensor, through: Callable[[Step, Tensor], Tensor]) -> Tensor:
        """`value = through(step, value)` for each step after the first, starting from the latest."""
        if isinstance(self.length, Tensor):
            backed_up: Tensor = repeat(self.length - 1, lambda ago, value: through(self.ago(ago), value), value)
            return backed_up
        for ago in range(self.length - 1):
            value = through(self.ago(ago), value)
        return value

    def discounted_return(self, gamma: Tensor, bootstrap: Tensor) -> Tensor:
        """R1 + gamma R2 + ... + gamma^length bootstrap"""
        return self.first.reward + gamma * self.back_up(bootstrap, lambda step, later: step.reward + gamma * later)
