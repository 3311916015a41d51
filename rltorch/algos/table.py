"""A table of estimates for each run, and the one rule by which they move toward targets."""

from functools import partial

import torch
from torch import Tensor

from rltorch.config.schema import Lr
from rltorch.fuse import accumulate, numerics, pages

Cell = tuple[Tensor, Tensor, Tensor]  # run, state, column
SMALL_RATE = 1e-3  # below this, float32 would round off enough of each step to bias a value


def takes_small_steps(lr: Lr) -> bool:
    return lr.name != "constant" or min(lr.alpha) < SMALL_RATE


class Table:
    """`values` is [runs, states, columns]. With `shared`, several copies feed each run."""

    def __init__(self, initial: Tensor, states: int, columns: int, lr: Lr, shared: bool) -> None:
        self.schedule, zeros = lr.name, partial(pages.zeros, len(initial), states, columns, device=initial.device)
        # Any update turns -0.0 into another float. Tables that start at 0 thus show their visits for free.
        self.values = zeros(dtype=torch.float32).copy_(torch.where(initial == 0, -0.0, initial)[:, None, None])
        self.small = takes_small_steps(lr)
        counted = self.small or initial.is_meta or bool(initial.any())
        # A cell's count and, where steps get small, the bits of what rounding took from the last. One load gets both.
        self.ledger = zeros(1 + self.small, dtype=torch.int32) if counted else None
        self.counts = None if self.ledger is None else self.ledger[..., 0]
        self.pool = zeros(2, dtype=torch.float32) if shared else None

    def learn(self, cell: Cell, target: Tensor, rate: Tensor, active: Tensor | None = None) -> Tensor:
        """Move each active copy's cell toward its target. Returns each copy's error.

        `rate` is alpha, or the power of a polynomial schedule. Copies that hit one cell move it
        once, toward the mean of their targets, and count as that many samples.
        """
        old = self.values[cell]
        error = own_error = target - old if active is None else torch.where(active, target - old, 0.0)
        samples = torch.ones_like(old) if active is None else active.float()
        if self.pool is not None:
            accumulate(self.pool, cell, torch.stack([error, samples], -1))
            errors, samples = self.pool[cell].unbind(-1)
            error = errors / samples

        if self.ledger is not None:
            entry = list(self.ledger[cell].unbind(-1))
            count = entry[0] = entry[0] + samples.int()
            if self.schedule != "constant":
                rate = samples / count if self.schedule == "harmonic" else numerics.power(samples / count, rate)
        step = rate * error + entry[1].view(torch.float32) if self.small else rate * error
        new = old + step
        if self.small:  # what rounding takes from one step joins the next (Kahan, 1965)
            lost = torch.where(rate < SMALL_RATE, step - (new - old), 0.0)
            entry[1] = torch.where(samples > 0, lost.view(torch.int32), entry[1])

        self.values[cell] = new if active is None else torch.where(samples > 0, new, old)
        if self.ledger is not None:
            self.ledger[cell] = torch.stack(entry, -1)
        if self.pool is not None:
            self.pool[cell] = torch.zeros_like(old)[:, None].expand(-1, 2)
        return own_error

    def visited(self, runs: slice) -> Tensor:
        """[runs, states]: whether any column of the state was ever updated."""
        if self.counts is not None:
            return self.counts[runs].amax(-1) > 0
        return self.values[runs].view(torch.int32).amax(-1) != torch.iinfo(torch.int32).min
