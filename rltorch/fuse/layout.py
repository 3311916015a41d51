"""Operations that only move the elements of traced tensors about. We learn how by running them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltorch.fuse import indexing, ops
from rltorch.fuse.bindings import Bindings
from rltorch.fuse.nodes import Node
from rltorch.fuse.ops import Nodes
from rltorch.fuse.trees import tree_leaves, tree_map_only
from rltorch.fuse.unsupported import Unsupported

MOVES = {
    "unsqueeze", "squeeze", "view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "expand", "expand_as",
    "broadcast_to", "stack", "cat", "hstack", "column_stack", "unbind",
    "split", "chunk", "select", "narrow", "flip", "roll", "repeat", "tile", "transpose", "swapaxes", "permute",
    "movedim", "mT", "diagonal", "clone", "detach", "data", "contiguous", "positive", "pos",
}  # fmt: skip


class Serials:
    """Gives each element of a tensor a number, from which its node can be found wherever it ends up."""

    def __init__(self, bindings: Bindings) -> None:
        self.bindings, self.lanes = bindings, bindings.lanes
        self.pool: list[Node] = []

    def number(self, nodes: Nodes) -> Tensor:
        serial = np.arange(len(self.pool), len(self.pool) + nodes.size).reshape(nodes.shape)
        self.pool.extend(nodes.flat)
        return torch.from_numpy(serial * self.lanes + np.arange(self.lanes).reshape(-1, *[1] * (nodes.ndim - 1)))

    def of(self, tensor: Tensor) -> Tensor:
        return self.number(self.bindings.lane(tensor))

    def follow(self, serial: Tensor) -> Nodes:
        numbers, lane = np.divmod(serial.numpy(), self.lanes)
        if (
            serial.shape[:1] != (self.lanes,)
            or (np.arange(self.lanes) != lane.T).any()
            or (numbers != numbers[0]).any()
        ):
            raise Unsupported("an operation across the batch dimension, such as stack without dim=1")
        return np.array(self.pool, dtype=object)[numbers[:1]]


def moved(bindings: Bindings, func: Any, args: Any, kwargs: Any) -> Any:
    serials = Serials(bindings)
    args, kwargs = tree_map_only(Tensor, serials.of, (args, kwargs))
    return tree_map_only(Tensor, serials.follow, func(*args, **kwargs))


def pick(bindings: Bindings, x: Tensor, index: Any) -> Tensor:
    """`x[index]`, for a traced `x`."""
    fixed, chosen = _split(bindings, x, index)
    serials = Serials(bindings)
    nodes = serials.follow(serials.of(x)[fixed])
    if not chosen:
        return bindings.bind(x[index], nodes)
    for dim, choice in reversed(chosen.items()):
        where = np.full(np.take(nodes, [0], dim).shape, choice)
        nodes = ops.gather(bindings.graph, x.dtype, nodes, dim, where).squeeze(dim)
    return bindings.example(nodes, x.dtype)


def assign(bindings: Bindings, x: Tensor, index: Any, values: Any) -> None:
    """`x[index] = values`, for a traced `x`."""
    bindings.make_writable(x)
    g, old = bindings.graph, bindings.nodes(x)

    def spread(shape: tuple[int, ...]) -> Nodes:
        nodes = bindings.operand(values, len(shape)) if isinstance(values, Tensor) else values
        return np.broadcast_to(ops.cast(g, x.dtype, nodes), shape)

    if isinstance(index, Tensor) and index.dtype == torch.bool:
        if isinstance(values, Tensor) and values.ndim:
            raise Unsupported("assignment of several values under a mask")
        mask = bindings.lane(index).reshape(1, *index.shape[1:], *[1] * (x.ndim - index.ndim))
        bindings.overwrite(x, ops.where(g, x.dtype, mask, spread(old.shape), old))
        return

    fixed, chosen = _split(bindings, x, index)
    serials = Serials(bindings)
    whole = serials.of(x)
    part = serials.follow(whole[fixed])
    new = np.expand_dims(spread(tuple(n for dim, n in enumerate(part.shape) if dim not in chosen)), tuple(chosen))
    for dim, choice in chosen.items():
        options = np.array([g.const(k, choice.dtype) for k in range(part.shape[dim])])
        hit = ops.compare("eq", g, torch.bool, options.reshape(-1, *[1] * (part.ndim - dim - 1)), np.array([choice]))
        new = ops.where(g, x.dtype, hit, new, part)
    whole[fixed] = serials.number(new)
    bindings.overwrite(x, serials.follow(whole))


def _split(bindings: Bindings, x: Tensor, index: Any) -> tuple[tuple[Any, ...], dict[int, Node]]:
    """The part of an index that is the same in every lane; and for dimensions of what that gives, each lane's choice.

    Lanes choose as in `x[torch.arange(len(x)), action]`.
    """
    index = index if isinstance(index, tuple) else (index,)
    tensors = [leaf for leaf in tree_leaves(index) if isinstance(leaf, Tensor)]
    bindings.constants += [(tensor, bindings.graph.place) for tensor in tensors if tensor not in bindings]
    if not any(tensor in bindings for tensor in tensors):
        return tree_map_only(Tensor, Tensor.cpu, index), {}
    batch, *rest = index
    if not isinstance(batch, Tensor) or batch in bindings or batch.tolist() != list(range(bindings.lanes)):
        raise Unsupported("a tensor indexed by a mask, or across the batch dimension")
    if any(tensor.ndim != 1 or tensor.dtype not in (torch.int32, torch.int64) for tensor in tensors):
        raise Unsupported("a row indexed by anything but one integer for each element of the batch")
    fixed, arrays = indexing.separate(x, (slice(None), *(bindings.lane(i) if torch.is_tensor(i) else i for i in rest)))
    g, sizes = bindings.graph, x[fixed].shape
    return fixed, {dim: indexing.wrapped(g, g.cast(i.item(), torch.int32), sizes[dim]) for dim, i in arrays.items()}
