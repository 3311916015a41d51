"""Operations that PyTorch has no name for. These bodies define what they mean."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from rltorch.fuse.trees import tree_map

Carry = TypeVar("Carry")  # a tree of [lanes, ...] tensors


def rarely(mask: Tensor, compute: Callable[[], Carry], otherwise: Carry) -> Carry:
    """`where(mask, compute(), otherwise)`, skipping `compute` when no lane needs it."""
    if has_torch_function((mask,)):
        traced: Callable[..., Any] = rarely
        return handle_torch_function(traced, (mask,), mask, compute, otherwise)
    if mask.device.type == "cpu" and not mask.any():  # on other devices, looking costs a wait
        return otherwise
    return tree_map(partial(select, mask), compute(), otherwise)


def rarely_each(mask: Tensor, compute: Callable[[], Tensor], otherwise: Tensor) -> Tensor:
    """`rarely`, with a mask for each element rather than each lane."""
    lanes = mask.reshape(len(mask), -1).any(1)
    return rarely(lanes, lambda: torch.where(mask, compute(), otherwise), otherwise.expand_as(mask))


def accumulate(table: Tensor, index: tuple[Tensor, ...], values: Tensor, where: Tensor | None = None) -> None:
    """`table[index] += values`, in the lanes where `where` holds. Lanes that share an index add up in lane order."""
    if has_torch_function((values,)):
        return handle_torch_function(accumulate, (values,), table, index, values, where)
    if where is not None:
        index, values = tuple(_only(where, i) for i in index), _only(where, values)
    flat = index[0].long()
    for i, size in zip(index[1:], table.shape[1:], strict=False):
        flat = flat * size + i
    table.flatten(0, len(index) - 1).index_add_(0, flat, values)
    return None


def store(table: Tensor, index: tuple[Any, ...], values: Tensor, where: Tensor | None = None) -> None:
    """`table[index] = values`, in the lanes where `where` holds."""
    if has_torch_function((values,)):
        return handle_torch_function(store, (values,), table, index, values, where)
    if where is None:
        table[index] = values
    else:
        table[tuple(_only(where, i) for i in index)] = _only(where, values)
    return None


def _only(mask: Tensor, part: Any) -> Any:
    """An index or values for the lanes of a mask. Numbers and slices are the same for all lanes."""
    return part[mask] if isinstance(part, Tensor) and part.ndim else part


def repeat(
    count: Tensor,
    body: Callable[[Tensor, Tensor, Carry], Carry],
    carry: Carry,
    until: Callable[[Carry], Tensor] | None = None,
) -> Carry:
    """In each lane: `for i in range(count): if until(carry): break; carry = body(i, active, carry)`.

    `count` and `i` are int32 [lanes]. `active` marks the lanes that are still looping, and the body
    must pass it, or a mask within it, as the `where` of each write.
    """
    if has_torch_function((count,)):
        traced: Callable[..., Any] = repeat
        return handle_torch_function(traced, (count,), count, body, carry, until)
    i, active = torch.zeros_like(count), count > 0
    while (active := active if until is None else active & ~until(carry)).any():
        carry = tree_map(partial(select, active), body(i, active, carry), carry)
        i = i + 1
        active = active & (i < count)
    return carry


def count_true(flags: Tensor) -> Tensor:
    """int32 [lanes], from [lanes, n]."""
    if has_torch_function((flags,)):
        return handle_torch_function(count_true, (flags,), flags)
    return flags.sum(-1, dtype=torch.int32)


def nth_true(flags: Tensor, rank: Tensor) -> Tensor:
    """In each row, the position of the true flag that has `rank` others before it. There must be one."""
    if has_torch_function((flags,)):
        return handle_torch_function(nth_true, (flags,), flags, rank)
    return (flags.cumsum(-1, dtype=torch.int32)[:, :-1] <= rank[:, None]).sum(-1, dtype=torch.int32)


def select(mask: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    """`torch.where`, with a mask of [lanes] beside values of [lanes, ...]."""
    if chosen is otherwise:
        return chosen
    return torch.where(mask.view(-1, *[1] * (otherwise.ndim - 1)), chosen, otherwise)
