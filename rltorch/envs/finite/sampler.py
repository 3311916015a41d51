"""Draws from many discrete distributions in constant time, by Walker's alias method."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from rltorch.fuse.memory import SMALL_TABLE
from rltorch.fuse.rng import Bits, Draws, Purpose

ONE = 2**24  # the height of a column
RARE = 1e-5  # below this, a column's steps are too coarse to draw a probability within 1%
CERTAIN = 2**62  # a probability of 1, in the finer steps that rare entries get


class Sampler:
    """Distribution `row[i]` yields `payload[i]` with `probability[i]`. `row` must be sorted.

    A distribution of n entries is laid out as n columns of equal height. Each holds some of its
    own entry, topped up with one other: its alias. Rare entries are left out of the columns, and
    take their share of the draws from all the others alike.
    """

    def __init__(self, row: Tensor, probability: Tensor, payload: Tensor, rows: int, device: torch.device) -> None:
        count = torch.bincount(row, minlength=rows)
        first = (count.cumsum(0) - count).clamp(max=len(row) - 1)
        self.widest = int(count.max())
        rare = (probability < RARE) & (probability * count[row] < 0.01)  # in a very wide row, all entries are small
        self.rare = _Rare(row, probability, rare, rows, device) if rare.any() else None
        left = 1 - torch.bincount(row, probability * rare, rows)
        height, alias = _alias_columns(row, probability * ~rare / left[row], count)
        self.height = None if (height == ONE).all() else height.int().to(device)
        self.alias = None if self.height is None else alias.int().to(device)

        # Equally likely entries can be repeated to fill rows of one width, which saves a look-up.
        self.extent = None
        if self.height is None and rows * self.widest <= 8 * len(row) and not (self.widest % count.clamp(min=1)).any():
            payload = payload[(first[:, None] + torch.arange(self.widest) % count.clamp(min=1)[:, None]).flatten()]
        else:
            self.extent = torch.stack([first, count], 1).int().to(device)
        self.payload = _Halves(payload, device) if _Halves.can_hold(payload) else payload.to(device)

    def draw(self, row: Tensor, column: Bits, height: Bits, spare: Bits | None = None) -> Tensor:
        """A step's words all come from one 32-bit counter, so they resolve a probability only to 2e-10.

        `spare` holds bits that are independent of that counter, and takes this to 1e-18.
        """
        if self.extent is None:
            return self.payload[row * self.widest + column.below(self.widest, self.widest) if self.widest > 1 else row]
        first, count = self.extent[row].unbind(-1)
        entry = first + column.below(count, self.widest)
        if self.height is not None and self.alias is not None:
            entry = torch.where(height.top24() < self.height[entry], entry, self.alias[entry])
        if self.rare:
            # A hash that permutes the words: exactly n of the 2^32 counters give a result below n.
            high = Draws(column.raw).bits(Purpose.OUTCOME).raw
            low = height.raw if spare is None else height.raw ^ spare.raw
            point = (high.long() & 0xFFFFFFFF) * 2**30 + (low & 2**30 - 1).long()
            entry = self.rare.draw(row, point, entry)
        return self.payload[entry]


class _Halves:
    """Small numbers, two to a word. A table that then fits in registers is much quicker to read."""

    def __init__(self, numbers: Tensor, device: torch.device) -> None:
        even, odd = pad(numbers, (0, len(numbers) % 2)).view(-1, 2).T
        self.words = (even | (odd << 16)).to(device)

    @staticmethod
    def can_hold(numbers: Tensor) -> bool:
        is_worthwhile = numbers.ndim == 1 and 64 < len(numbers) <= 2 * SMALL_TABLE
        return is_worthwhile and numbers.dtype == torch.int32 and not (numbers >> 15).any()

    def __getitem__(self, index: Tensor) -> Tensor:
        word = self.words[index >> 1]
        return torch.where((index & 1) == 0, word, word >> 16) & 0xFFFF


class _Rare:
    """Each row's rare entries, laid end to end at the start of [0, CERTAIN)."""

    def __init__(self, row: Tensor, probability: Tensor, rare: Tensor, rows: int, device: torch.device) -> None:
        entries = rare.nonzero()[:, 0]
        count = torch.bincount(row[entries], minlength=rows)
        first = (count.cumsum(0) - count).clamp(max=len(entries) - 1)
        width = (probability[entries] * CERTAIN).round().long()
        ends = width.cumsum(0)  # it may wrap round, which the differences below undo
        self.ends = (ends - (ends - width)[first[row[entries]]]).to(device)
        self.entries = entries.int().to(device)
        self.extent = torch.stack([first, count], 1).int().to(device)
        self.halvings = int(count.max()).bit_length()

    def draw(self, row: Tensor, point: Tensor, otherwise: Tensor) -> Tensor:
        """The entry that covers each point, if one does, by binary search."""
        first, count = self.extent[row].unbind(-1)
        last = len(self.entries) - 1
        passed = torch.zeros_like(count)
        for power in reversed(range(self.halvings)):
            further = passed + 2**power
            beyond = (further <= count) & (self.ends[(first + further - 1).clamp(max=last)] <= point)
            passed = torch.where(beyond, further, passed)
        return torch.where(passed < count, self.entries[(first + passed).clamp(max=last)], otherwise)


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
