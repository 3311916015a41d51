"""Pairs of a state and an action, waiting their turn."""

import torch
from torch import Tensor

from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.bookkeeping import Pairs, Unchecked
from rltorch.agents.parts.flow import repeat

TOP = 1  # the heap's first place. Place 0 stands for a pair that is not queued


class PriorityQueue:
    """The highest priority leaves first, and among equals the lowest state and action. Priorities are at least 0.

    It is a binary heap. An entry is 2^32 times the priority's bits, less the pair's number, so it compares as one.
    """

    def __init__(self, states: int, actions: int) -> None:
        self.pairs = Pairs(states, actions)
        self.depth = (states * actions).bit_length()
        self.heap = Unchecked(TOP + states * actions, dtype=torch.int64)
        self.place = Array(states, actions, dtype=int, per="copy")  # in the heap
        self.length = Unchecked()

    def is_empty(self) -> Tensor:
        return self.length.value == 0

    def push(self, state: Tensor, action: Tensor, priority: Tensor, where: Tensor | bool = True) -> None:
        """Queue a pair, in the runs where `where` holds. One that is queued already keeps the higher priority."""

        def insert(_: Tensor) -> None:
            entry = (priority.float().view(torch.int32).long() << 32) - self.pairs.number(state, action)
            place = self.place[state, action]
            is_new = place == 0
            self.length.value += is_new
            entry = torch.where(is_new, entry, torch.maximum(entry, self.heap[place]))
            self._rise(entry, torch.where(is_new, self.length.value, place))

        repeat(where, insert)

    def pop(self) -> tuple[Tensor, Tensor]:
        """Remove the first pair of a queue that is not empty. Returns its state and action."""
        first, last = self._pair(self.heap[TOP]), self.heap[self.length.value]
        self.length.value -= 1
        self._sink(last)
        self.place[first] = 0
        return first

    def _rise(self, entry: Tensor, place: Tensor) -> None:
        def climb(_: Tensor, place: Tensor) -> Tensor:
            self._set(place, self.heap[place >> 1])
            return place >> 1

        def settled(place: Tensor) -> Tensor:
            return (place == TOP) | (self.heap[place >> 1] > entry)

        self._set(repeat(self.depth, climb, place, until=settled), entry)

    def _sink(self, entry: Tensor) -> None:
        """Fill the top. The gap goes all the way down and the entry rises from there, as it seldom has far to go."""
        length = self.length.value

        def descend(_: Tensor, place: Tensor) -> Tensor:
            left, right = (2 * place).clamp(max=length), (2 * place + 1).clamp(max=length)
            child = torch.where(self.heap[left] > self.heap[right], left, right)
            self._set(place, torch.maximum(self.heap[left], self.heap[right]))
            return child

        bottom = repeat(self.depth, descend, torch.full_like(length, TOP), until=lambda place: 2 * place > length)
        self._rise(entry, bottom)

    def _set(self, place: Tensor, entry: Tensor) -> None:
        self.heap[place] = entry
        self.place[self._pair(entry)] = place

    def _pair(self, entry: Tensor) -> tuple[Tensor, Tensor]:
        return self.pairs.split((-entry).int())
