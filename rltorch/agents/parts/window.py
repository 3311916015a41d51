"""The last n steps of an episode, each of which waits for its n-step return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rltorch.agents.parts import batch
from rltorch.agents.parts.agent import Task, Transition
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.bookkeeping import trusted
from rltorch.agents.parts.flow import repeat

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

    def slide(self, t: Transition, update: Callable[["Steps"], object]) -> None:
        """Take in a step, and call `update` for each step whose wait is over, oldest first."""
        latest = Step(t.state, t.action, t.reward)
        if self.n == 1:
            update(Steps(self, latest, 1))
            return

        waiting = self.waiting.value + 1
        full = waiting == self.n
        self.waiting.value = torch.where(t.over, 0, waiting - full.int())
        self.pairs[self._slot(0)] = torch.stack([t.state, t.action], -1)
        self.rewards[self._slot(0)] = t.reward

        if self.n <= UNROLLED:
            with batch.current().restricted(full):
                update(Steps(self, latest, self.n))
            waiting, full = waiting - full.int(), torch.zeros_like(full)
        repeat(torch.where(t.over, waiting, full.int()), lambda done: update(Steps(self, latest, waiting - done)))

    def clear(self) -> None:
        self.waiting.value = 0

    def ago(self, steps: Tensor | int) -> Step:
        """The step that came so many before the latest."""
        slot = self._slot(steps)
        state, action = self.pairs[slot].unbind(-1)
        return Step(trusted(state, self.task.states), trusted(action, self.task.actions), self.rewards[slot])

    def _slot(self, ago: Tensor | int) -> Tensor:
        return trusted((batch.current().clock.steps - ago) & (self.slots - 1), self.slots)


@dataclass
class Steps:
    """A step that is due for its update, and those that have followed it."""

    window: Window
    latest: Step
    length: Tensor | int  # n, or fewer at the end of an episode

    def __post_init__(self) -> None:
        self.first = self._ago(self.length - 1)

    def back_up(self, value: Tensor, through: Callable[[Step, Tensor], Tensor]) -> Tensor:
        """`value = through(step, value)` for each step after the first, starting from the latest."""
        if isinstance(self.length, Tensor):
            backed_up: Tensor = repeat(self.length - 1, lambda ago, value: through(self._ago(ago), value), value)
            return backed_up
        for ago in range(self.length - 1):
            value = through(self._ago(ago), value)
        return value

    def discounted_return(self, gamma: Tensor, bootstrap: Tensor) -> Tensor:
        """R1 + gamma R2 + ... + gamma^length bootstrap"""
        return self.first.reward + gamma * self.back_up(bootstrap, lambda step, later: step.reward + gamma * later)

    def _ago(self, steps: Tensor | int) -> Step:
        return self.latest if isinstance(steps, int) and steps == 0 else self.window.ago(steps)
