"""Draws from many discrete distributions in constant time, by Walker's alias method."""

import torch
from torch import Tensor

from rltorch.fuse.rng import Bits

ONE = 2**24  # the height of a column


class Sampler:
    """Distribution `row[i]` yields `payload[i]` with `probability[i]`. `row` must be sorted.

    A distribution of n entries is laid out as n columns of equal height. Each holds some of its
    own entry, topped up with one other: its alias.
    """

    def __init__(self, row: Tensor, probability: Tensor, payload: Tensor, rows: int, device: torch.device) -> None:
        count = torch.bincount(row, minlength=rows)
        first = (count.cumsum(0) - count).clamp(max=len(row) - 1)
        self.widest = int(count.max())
        height, alias = _alias_columns(row, probability, count)
        self.height = None if (height == ONE).all() else height.int().to(device)
        self.alias = None if self.height is None else alias.int().to(device)

        # Equally likely entries can be repeated to fill rows of one width, which saves a look-up.
        self.extent = None
        if self.height is None and rows * self.widest <= 8 * len(row) and not (self.widest % count.clamp(min=1)).any():
            payload = payload[(first[:, None] + torch.arange(self.widest) % count.clamp(min=1)[:, None]).flatten()]
        else:
            self.extent = torch.stack([first, count], 1).int().to(device)
        self.payload = payload.to(device)

    def draw(self, row: Tensor, column: Bits, height: Bits) -> Tensor:
        if self.extent is None:
            return self.payload[row * self.widest + column.below(self.widest, self.widest) if self.widest > 1 else row]
        first, count = self.extent[row].unbind(-1)
        entry = first + column.below(count, self.widest)
        if self.height is not None and self.alias is not None:
            entry = torch.where(height.top24() < self.height[entry], entry, self.alias[entry])
        return self.payload[entry]


def _alias_columns(row: Tensor, probability: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's own height, and its alias.

    Lay the short columns' gaps end to end, and beside them the tall columns' surpluses. A short
    column borrows from the tall one in which its gap begins. A tall one that lends too much
    borrows from the next. In integers each row's gaps equal its surpluses, so rows never mix.
    """
    weight = (probability * count[row] * ONE).round().long()
    rounding = torch.zeros_like(count).index_add_(0, row, weight) - count * ONE
    heaviest = torch.zeros_like(count).scatter_reduce_(
        0, row, weight * len(row) + torch.arange(len(row)), "amax"
    ) % len(row)
    weight.index_add_(0, heaviest, -rounding)

    short, tall = (weight < ONE).nonzero()[:, 0], (weight > ONE).nonzero()[:, 0]
    gap = ONE - weight[short]
    gaps, surpluses = gap.cumsum(0), (weight[tall] - ONE).cumsum(0)
    alias = torch.arange(len(row))
    alias[short] = tall[torch.searchsorted(surpluses, gaps - gap, right=True)]
    alias[tall[:-1]] = tall[1:]
    weight[tall] = ONE - (gaps[torch.searchsorted(gaps, surpluses)] - surpluses)
    return weight, alias
