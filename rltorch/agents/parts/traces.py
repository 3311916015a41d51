"""Eligibility traces, kept as a list of the cells that have one."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from rltorch import fuse
from rltorch.agents.parts import batch
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.batch import ERROR
from rltorch.agents.parts.flow import repeat
from rltorch.agents.parts.schedules import is_small
from rltorch.agents.parts.values import Values

TraceKind = Literal["accumulating", "replacing", "true_online"]
CUT_OFF = 1e-6  # a trace that fades below this is dropped


class Traces:
    """A trace z for each cell of a table, which fades by `decay` a step. That is gamma * lambda, as a rule.

    The list holds alpha * z. Where step sizes change, a visit thus keeps its own for as long as its trace lasts.
    """

    def __init__(self, table: Values, decay: Tensor | float, kind: TraceKind = "replacing") -> None:
        self.table, self.kind = table, kind
        self.room = min(math.prod(table.shape), _lifetime(float(torch.as_tensor(decay).max())))
        self.decay = Array(per="copy", fill=decay)
        self.length = Array(dtype=torch.int32, per="copy")
        self.cells = Array(self.room, dtype=torch.int32, per="copy")  # positions in the flattened table
        self.weights = Array(self.room, per="copy")  # alpha * z
        self.rates = Array(self.room, per="copy")  # alpha at the cell's latest visit, unless it is constant
        self.old_value = Array(per="copy")  # the last step's `next_value`

    def update(self, cell: Any, delta: Tensor, next_value: Tensor) -> None:
        """Raise this cell's trace, add alpha * delta * z to every cell, and let the traces fade.

        `next_value` is the estimate that `delta` bootstraps from. True online traces correct for its changes.
        """
        b = batch.current()
        b.assign(ERROR, b.variables[ERROR] + delta.abs())
        position = self._position(cell)
        rate = self.table.step_size(cell) * torch.ones_like(delta)

        passed_back = delta
        if self.kind == "true_online":
            passed_back = delta + (self.table[cell] - self.old_value.value)
            self.old_value.value = next_value
        others, weight = self._pass_back(passed_back, position, rate)

        # The cell has had the share of its old trace. What is left is that of this visit.
        if self.kind == "accumulating":
            step, weight = rate * delta, weight + rate
        elif self.kind == "replacing":
            step, weight = (rate - weight) * delta, rate
        else:
            step, weight = rate * (delta - weight * passed_back), weight + rate * (1 - weight)
        self._move(position, step, rate)
        self.length.value = others + self._keep(others, position, weight, rate)

    def clear(self, where: Tensor | None = None) -> None:
        """Set every trace to 0, in the runs where `where` holds."""
        self.length.put((), 0, where)

    def _pass_back(self, delta: Tensor, visited: Tensor, rate_now: Tensor) -> tuple[Tensor, Tensor]:
        """One pass, which also takes the visited cell off the list. Returns the new length, and that cell's weight."""

        def one(entry: Tensor, kept: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
            trust = batch.current().random.trust
            trust(entry, self.room)
            position, weight = self.cells[entry], self.weights[entry]
            rate = rate_now if self.table.lr == "constant" else self.rates[entry]
            self._move(position, weight * delta, rate)
            stays = self._keep(trust(kept, self.room), position, weight, rate) & (position != visited)
            return kept + stays, torch.where(position == visited, weight, found)

        length, weight = repeat(self.length.value, one, torch.zeros_like(visited), torch.zeros_like(delta))
        return length, weight

    def _keep(self, entry: Tensor, position: Tensor, weight: Tensor, rate: Tensor) -> Tensor:
        """Write an entry, one step more faded. Returns whether it is still worth its place."""
        faded = weight * self.decay.value
        self.cells[entry] = position
        self.weights[entry] = faded
        if self.table.lr != "constant":
            self.rates[entry] = rate
        return faded > CUT_OFF * rate

    def _position(self, cell: Any) -> Tensor:
        b = batch.current()
        position = torch.zeros_like(b.run)
        for index, size in zip(cell if isinstance(cell, tuple) else (cell,), self.table.shape, strict=True):
            position = position * size + b.within(index, size, self.table.number)
        return position

    def _move(self, position: Tensor, step: Tensor, rate: Tensor) -> None:
        """Add to a cell without counting a visit. As in `Values.update`, small steps lose nothing to rounding."""
        b, table = batch.current(), self.table
        values, cell = table.whole.flatten(1), (b.run, position)
        old = values[cell]
        if table.carries and table.record is not None:
            records = table.record.flatten(1, -2)
            count, lost = records[cell].unbind(-1)
            step = step + lost.view(torch.float32)
            lost = torch.where(is_small(table.lr, rate, b.numbers["gamma"], count), step - ((old + step) - old), 0.0)
            fuse.store(records, cell, torch.stack([count, lost.view(torch.int32)], -1), b.active)
        b.writes.append((table, None))
        fuse.store(values, cell, old + step, b.active)


def _lifetime(decay: float) -> int:
    """More steps than any trace lasts. Visits can build one up to 1 / (1 - decay)^2, if step sizes fall."""
    if decay >= 1:
        return 2**31
    return 2 + math.ceil(math.log(CUT_OFF * (1 - decay) ** 2, max(decay, CUT_OFF)))
