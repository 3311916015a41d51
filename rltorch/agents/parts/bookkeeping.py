"""What the parts' own lists and heaps are made of."""

from typing import Any

import torch
from torch import Tensor

from rltorch.agents.parts import batch
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.batch import Batch
from rltorch.errors import UserError

NONE = -1  # in place of a pair, or of a position in a list


def trusted(index: Tensor, size: int) -> Tensor:
    """An index that a part stored itself, and so knows to be below `size`. Tables then do not check it."""
    return batch.current().random.trust(index, size)


class Unchecked(Array):
    """Storage that a part indexes by its own sums. Checking those indices would cost more than the work."""

    def __init__(self, *shape: int, dtype: torch.dtype = torch.int32, fill: int = 0) -> None:
        super().__init__(*shape, dtype=dtype, fill=fill, per="copy")

    def _cell(self, b: Batch, index: tuple[Any, ...], where: Tensor | None = None) -> tuple[Tensor, ...]:
        return b.lane, *(b.spread("An index", i, torch.int32) for i in index)


class Pairs:
    """A state and an action as one number below `size`, in the order of states and then of actions."""

    def __init__(self, states: int, actions: int) -> None:
        self.states, self.actions, self.action_bits = states, actions, (actions - 1).bit_length()
        self.size = states << self.action_bits
        if self.size >= 2**30:
            raise UserError(f"{states:,} states with {actions:,} actions are too many to plan with. Use fewer.")

    def number(self, state: Tensor, action: Tensor) -> Tensor:
        return ((state << self.action_bits) | action).int()

    def split(self, number: Tensor) -> tuple[Tensor, Tensor]:
        state, action = number >> self.action_bits, number & (2**self.action_bits - 1)
        return trusted(state, self.states), trusted(action, self.actions)
