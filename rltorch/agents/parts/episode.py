"""The record of an episode, to be read back from its end."""

from typing import NamedTuple

import torch
from torch import Tensor

from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.bookkeeping import Unchecked, trusted


class Step(NamedTuple):
    cell: tuple[Tensor, ...]
    reward: Tensor
    counts: Tensor  # whether it is the kind of visit to its cell that is learned from


class Episode:
    """Up to `longest` steps, each at a cell of a table of this shape. `visit` is first, every or last."""

    def __init__(self, longest: int, shape: tuple[int, ...], visit: str) -> None:
        self.visit, self.shape, self.widths = visit, shape, [(size - 1).bit_length() for size in shape]
        self.steps = Unchecked(longest + 1, 2)  # the cell and a flag; the reward's bits
        self.length = Array(dtype=torch.int32, per="copy")
        # A cell bears the serial number of the last episode that came to it, so nothing ever needs clearing.
        self.serial = Array(dtype=torch.int32, per="copy", fill=1)
        self.stamps = None if visit == "every" else Array(*shape, dtype=torch.int32, per="copy")

    def append(self, cell: tuple[Tensor, ...], reward: Tensor) -> None:
        code = cell[0]
        for index, width in zip(cell[1:], self.widths[1:], strict=True):
            code = (code << width) | index
        code = (code << 1) | (self._is_new(cell) if self.visit == "first" else 1)
        self.steps[self.length.value] = torch.stack([code, reward.view(torch.int32)], -1)
        self.length.value += 1

    def pop(self) -> Step:
        self.length.value -= 1
        code, reward = self.steps[self.length.value].unbind(-1)
        counts, code, cell = (code & 1) == 1, code >> 1, tuple[Tensor, ...]()
        for size, width in zip(self.shape[::-1], self.widths[::-1], strict=True):
            code, cell = code >> width, (trusted(code & (2**width - 1), size), *cell)
        if self.visit == "last":  # which is the first to be met on the way back
            counts = self._is_new(cell)
        self.serial.value += self.length.value == 0
        return Step(cell, reward.view(torch.float32), counts)

    def drop(self, where: Tensor) -> None:
        self.length.put((), 0, where)
        self.serial.add((), 1, where)

    def _is_new(self, cell: tuple[Tensor, ...]) -> Tensor:
        assert self.stamps is not None
        new = self.stamps[cell] != self.serial.value
        self.stamps[cell] = self.serial.value
        return new
