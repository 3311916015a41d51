"""Which example tensors stand for which nodes. Any other tensor is a constant, or a table."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from rltorch.fuse import ops
from rltorch.fuse.graph import MAX_NODES, Graph
from rltorch.fuse.nodes import Node
from rltorch.fuse.ops import Nodes
from rltorch.fuse.unsupported import Unsupported

DTYPES = (torch.bool, torch.int32, torch.int64, torch.float32, torch.float64)
WHOLE_WRITE = "a write to a whole table, or in place to a tensor from outside the step"


class Bindings:
    """Each dictionary holds its tensors, which keeps their ids unique."""

    def __init__(self, graph: Graph, lanes: int, device: torch.device) -> None:
        self.graph, self.lanes, self.device = graph, lanes, device
        self.traced: dict[int, tuple[Tensor, Nodes]] = {}
        self.expired: dict[int, Tensor] = {}  # traced in a body, or a step, that has ended
        self.outer: set[int] = set()  # traced outside the present body
        self.temporaries: dict[int, list[Tensor]] = {}  # constants made in the present body, by their storage
        self.constants: list[tuple[Tensor, str]] = []  # whose values went into the graph, with the place

    def __contains__(self, leaf: object) -> bool:
        if id(leaf) in self.expired:
            raise Unsupported("a tensor kept from an earlier step, or that leaves a loop other than as its result")
        return id(leaf) in self.traced

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Tensors that are traced in here expire at the end."""
        traced, outer, temporaries = self.traced, self.outer, self.temporaries
        self.traced, self.outer, self.temporaries = dict(traced), set(traced), {}
        yield
        self.expired |= {key: tensor for key, (tensor, _) in self.traced.items() if key not in traced}
        self.traced, self.outer, self.temporaries = traced, outer, temporaries

    def bind(self, tensor: Tensor, nodes: Nodes) -> Tensor:
        check_dtype(tensor)
        if tensor.shape[:1] != (self.lanes,) or nodes.shape != (1, *tensor.shape[1:]):
            raise Unsupported("an operation that mixes the elements of a batch")
        self.traced[id(tensor)] = (tensor, nodes)
        return tensor

    def example(self, nodes: Nodes, dtype: torch.dtype) -> Tensor:
        """A new tensor that stands for these nodes."""
        return self.bind(torch.zeros((self.lanes, *nodes.shape[1:]), dtype=dtype, device=self.device), nodes)

    def nodes(self, tensor: Tensor) -> Nodes:
        if tensor in self:
            return self.traced[id(tensor)][1]
        check_dtype(tensor)
        if tensor.numel() > MAX_NODES:
            raise Unsupported("an operation on a whole table")
        self.constants.append((tensor, self.graph.place))
        return ops.each(lambda v: self.graph.const(v, tensor.dtype), np.array(tensor.tolist(), dtype=object))

    def lane(self, tensor: Tensor) -> Nodes:
        """The nodes of a tensor whose first dimension is the batch. A constant must be the same in every lane."""
        nodes = self.nodes(tensor)
        if not nodes.ndim:
            return nodes[None]
        if len(nodes) > 1 and (len(nodes) != self.lanes or (nodes != nodes[:1]).any()):
            raise Unsupported("a tensor from outside the batch that differs between its elements")
        return nodes[:1]

    def operand(self, tensor: Tensor, ndim: int) -> Nodes:
        """The nodes of a tensor that is broadcast to `ndim` dimensions, of which the first is the batch."""
        if tensor.ndim >= ndim:
            return self.lane(tensor)
        if tensor in self:
            raise Unsupported("the batch dimension broadcast against another")
        return self.nodes(tensor)

    def scalar(self, tensor: Tensor) -> Node:
        nodes = self.lane(tensor)
        if nodes.size != 1:
            raise Unsupported("a mask or a count that is not one number for each element of the batch")
        return nodes.item()

    def is_temporary(self, tensor: Tensor) -> bool:
        """Whether this is a constant that the step has just made, and so may change."""
        memory = storage(tensor)
        return memory in self.temporaries and all(storage(table) != memory for table in self.graph.tables)

    def make_writable(self, target: Tensor) -> None:
        """Get ready to `overwrite` a tensor. A temporary, as from `torch.zeros(len(x))`, is traced from now on."""
        if target in self:
            return
        if not self.is_temporary(target):
            raise Unsupported(WHOLE_WRITE)
        for view in self.temporaries.pop(storage(target)):
            self.bind(view, self.lane(view))

    def overwrite(self, target: Tensor, nodes: Nodes | float) -> None:
        """Change what a traced tensor stands for, and its views with it."""
        memory = storage(target)
        views = [view for view, _ in self.traced.values() if storage(view) == memory]
        if any(id(view) in self.outer for view in views):
            raise Unsupported("an in-place change, inside a loop or a rarely(), to a tensor from outside it")
        nodes = np.broadcast_to(ops.cast(self.graph, target.dtype, nodes), (1, *target.shape[1:]))
        new = dict(zip(places(target[:1]).flat, nodes.flat, strict=True))
        for view in views:
            if view.dtype != target.dtype:
                raise Unsupported("an in-place change to a tensor that is also viewed as another dtype")
            self.bind(view, ops.each(new.get, places(view[:1]), self.nodes(view)))


def check_dtype(tensor: Tensor) -> None:
    if tensor.dtype not in DTYPES:
        raise Unsupported(f"a tensor of {tensor.dtype}")


def storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def places(tensor: Tensor) -> np.ndarray:
    """Where in its storage each element lies."""
    found = np.array(tensor.storage_offset())
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        found = np.add.outer(found, np.arange(size) * stride)
    return found
