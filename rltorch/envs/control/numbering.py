"""`Space.index` and `Space.value`, for a batch of tensors."""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from rltorch import fuse
from rltorch.envs.spaces import Bins, Integers, Outside, Product, Space
from rltorch.fuse.trees import tree_leaves

Item = Bins | Integers  # the space of one number
ROUNDING = 2.0**-20  # safely above what a few float32 operations lose


def items(space: Space) -> list[Item]:
    """In the order of their digits in a row's number."""
    if isinstance(space, Product):
        return [item for part in space.parts for item in items(part)]
    assert isinstance(space, Item)
    return [space]


def columns(space: Space, observation: Any) -> list[Tensor]:
    """A [batch] tensor for each item of the space, from a tree of [batch, ...] tensors."""
    if isinstance(space, Product) and space.keys:
        named = observation._asdict() if hasattr(observation, "_asdict") else observation
        if not isinstance(named, Mapping) or set(named) != set(space.keys):
            raise Outside(f"a dict with the keys {space.keys}")
        return [x for key, part in zip(space.keys, space.parts, strict=True) for x in columns(part, named[key])]
    if isinstance(space, Product) and isinstance(observation, tuple | list) and len(observation) == len(space.parts):
        return [x for pair in zip(space.parts, observation, strict=True) for x in columns(*pair)]
    found = [x for leaf in tree_leaves(observation) for x in split(leaf)]
    if len(found) != len(items(space)):
        raise Outside(f"{len(items(space))} numbers where it has {len(found)}")
    return found


def split(x: Tensor) -> tuple[Tensor, ...]:
    """[batch, ...] as [batch] tensors."""
    return (x,) if x.ndim == 1 else x.flatten(1).unbind(1)


def inside(item: Item, x: Tensor) -> Tensor:
    if isinstance(item, Bins):
        return (x >= item.floor) & (x <= item.ceiling)
    within = (x >= item.start) & (x < item.start + item.n)
    return within & (x == x.floor()) if x.is_floating_point() else within


def row(space: list[Item], values: list[Tensor]) -> Tensor:
    """int32 [batch]. Whatever the values, it lies in the table.

    Bins are found in float32, and near an edge again by the very arithmetic of `Bins.index`.
    """
    pairs = [(item, x) for item, x in zip(space, values, strict=True) if item.size > 1]
    quick = torch.zeros_like(values[0], dtype=torch.int32)
    doubts = []
    for item, x in pairs:
        if isinstance(item, Bins):
            scale = item.n / (item.high - item.low)
            place = _clamp((x.float() - item.low) * scale, 0.5, item.n - 0.5)
            doubts.append((place - place.round()).abs() < ROUNDING * scale * max(abs(item.low), abs(item.high)))
            quick = quick * item.n + place.int()
        else:
            quick = quick * item.n + _digit(item, x)
    return fuse.rarely(reduce(torch.logical_or, doubts), partial(_exact_row, pairs), quick) if doubts else quick


def _exact_row(pairs: list[tuple[Item, Tensor]]) -> Tensor:
    number = torch.zeros_like(pairs[0][1], dtype=torch.int32)
    for item, x in pairs:
        number = number * item.n + _digit(item, x)
    return number


def _digit(item: Item, x: Tensor) -> Tensor:
    if isinstance(item, Bins):
        return _clamp((x.double() - item.low) / (item.high - item.low) * item.n, 0, item.n - 1).int()
    return _clamp((x.int() if x.dtype == torch.bool else x) - item.start, 0, item.n - 1).int()


def _clamp(x: Tensor, low: float, high: float) -> Tensor:
    """Unlike PyTorch's, it lets no NaN through."""
    x = torch.where(x > low, x, low)
    return torch.where(x < high, x, high)


def value(space: Space, index: Tensor) -> Any:
    """The actions of these numbers. Integers are int64, which all of PyTorch's indexing takes."""
    if isinstance(space, Integers):
        return (index + space.start).long()
    if isinstance(space, Bins):
        return (space.low + (index.double() + 0.5) * ((space.high - space.low) / space.n)).float()
    assert isinstance(space, Product)
    parts = []
    for part in reversed(space.parts[1:]):
        parts.append(value(part, index % part.size))
        index = index // part.size
    parts = [value(space.parts[0], index), *reversed(parts)]
    if space.keys:
        return dict(zip(space.keys, parts, strict=True))
    return tuple(parts) if space.shape is None else torch.stack(parts, 1).reshape(len(index), *space.shape)
