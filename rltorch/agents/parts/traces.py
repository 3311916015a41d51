"""Eligibility traces, kept as a list of the cells that have one."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from rltorch import fuse
from rltorch.agents.parts import batch
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.batch import ERROR
from rltorch.agents.parts.bookkeeping import Unchecked
from rltorch.agents.parts.flow import repeat
from rltorch.agents.parts.values import Values

TraceKind = Literal["accumulating", "replacing", "true_online"]
CUT_OFF = 1e-6  # a trace that has faded below this is dropped at the next sweep
SWEEP = 1e-3  # the list is swept whenever traces have faded by this much


class Traces:
    """A trace z for each cell of a table, which fades by `decay` a step. That is gamma * lambda, as a rule.

    The list holds alpha * z / fade. Where step sizes change, a visit thus keeps its own for as long as its trace lasts.
    And all traces fade by one multiplication.
    """

    def __init__(self, table: Values, decay: Tensor | float, kind: TraceKind = "replacing") -> None:
        self.table, self.kind = table, kind
        self.room = min(math.prod(table.shape), _lifetime(float(torch.as_tensor(decay).max())))
        self.decay = Array(per="copy", fill=decay)
        self.fade = Array(per="copy", fill=1)  # the product of the decays since the last sweep
        self.length = Array(dtype=torch.int32, per="copy")
        self.entries = Unchecked(self.room + 1, 2)  # a position in the flattened table; the bits of its weight
        self.rates = Unchecked(self.room + 1, dtype=torch.float32)  # alpha at the latest visit, unless it is constant
        self.old_value = Array(per="copy")  # the last step's `next_value`

    def update(self, cell: Any, delta: Tensor, next_value: Tensor) -> None:
        """Raise this cell's trace, add alpha * delta * z to every cell, and let the traces fade.

        `next_value` is the estimate that `delta` bootstraps from. True online traces correct for its changes.
        """
        b = batch.current()
        b.assign(ERROR, b.variables[ERROR] + delta.abs())
        b.note_write(self.table, None)
        position, length, fade = self._position(cell), self.length.value, self.fade.value
        rate = self.table.step_size(cell) * torch.ones_like(delta)

        passed_back = delta
        if self.kind == "true_online":
            passed_back = delta + (self.table[cell] - self.old_value.value)
            self.old_value.value = next_value
        entry = self._pass_back(passed_back * fade, position, rate)
        weight = torch.where(entry < length, self._read(entry, rate)[1] * fade, 0.0)

        # The cell has had the share of its old trace. What is left is that of this visit.
        if self.kind == "accumulating":
            step, weight = rate * delta, weight + rate
        elif self.kind == "replacing":
            step, weight = (rate - weight) * delta, rate
        else:
            step, weight = rate * (delta - weight * passed_back), weight + rate * (1 - weight)
        self._move(position, step, rate)
        self._write(entry, position, weight / fade, rate)
        self.length.value = torch.maximum(length, entry + 1)
        self.fade.value = fade * self.decay.value
        self._sweep(self.fade.value < SWEEP, rate)

    def clear(self, where: Tensor | None = None) -> None:
        """Set every trace to 0, in the runs where `where` holds."""
        self.length.put((), 0, where)
        self.fade.put((), 1, where)

    def _pass_back(self, error: Tensor, visited: Tensor, rate_now: Tensor) -> Tensor:
        """Move each listed cell. Returns the visited cell's entry, or else the first free one.

        The loop only adds to cells and notes an entry, which lets `fuse` take 16 entries at a time.
        """

        def move_one(entry: Tensor, found: Tensor) -> Tensor:
            position, weight, rate = self._read(entry, rate_now)
            self._move(position, weight * error, rate)
            return torch.where(position == visited, entry, found)

        found: Tensor = repeat(self.length.value, move_one, self.length.value)
        return found

    def _sweep(self, due: Tensor, rate_now: Tensor) -> None:
        """Put the fading into the weights, and close up the list over those that are too small to matter."""

        def keep_one(entry: Tensor, kept: Tensor) -> Tensor:
            position, weight, rate = self._read(entry, rate_now)
            weight = weight * self.fade.value
            self._write(kept, position, weight, rate)
            return kept + (weight > CUT_OFF * rate)

        self.length.put((), repeat(torch.where(due, self.length.value, 0), keep_one, 0), due)
        self.fade.put((), 1, due)

    def _read(self, entry: Tensor, rate_now: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        position, weight = self.entries[entry].unbind(-1)
        return position, weight.view(torch.float32), rate_now if self.table.lr == "constant" else self.rates[entry]

    def _write(self, entry: Tensor, position: Tensor, weight: Tensor, rate: Tensor) -> None:
        self.entries[entry] = torch.stack([position, weight.view(torch.int32)], -1)
        if self.table.lr != "constant":
            self.rates[entry] = rate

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
        if table.carries and table.record is not None:
            records = table.record.flatten(1, -2)
            count, lost_bits = records[cell].unbind(-1)
            step, lost = table.carry(values[cell], step, rate, count, lost_bits)
            fuse.store(records, cell, torch.stack([count, lost.view(torch.int32)], -1), b.active)
        fuse.accumulate(values, cell, step, b.active)


def _lifetime(decay: float) -> int:
    """More steps than any trace stays listed. Visits can build one up to 1 / (1 - decay)^2, if step sizes fall."""
    if decay >= 1:
        return 2**31
    return 3 + math.ceil(math.log(CUT_OFF * SWEEP * (1 - decay) ** 2, max(decay, CUT_OFF)))
