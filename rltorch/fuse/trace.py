"""Record a step as a graph, by running it once on a few example lanes.

PyTorch itself works out each result's shape and dtype. Writes to tables are recorded and not made.
"""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from rltorch.fuse import ops
from rltorch.fuse.graph import WRITES, Graph, Node, Reread, RowKind, Unsupported
from rltorch.fuse.ops import Nodes

LANES = 7  # of the example; any number above 1 would do
DTYPES = (torch.bool, torch.int32, torch.int64, torch.float32, torch.float64)
FILLED_LIKE = {"zeros_like", "ones_like", "full_like"}
METADATA = {"get", "len", "size", "dim", "is_floating_point"}
RANDOM = {"rand", "randn", "randint", "randperm", "normal", "bernoulli", "multinomial", "uniform"}


def trace(step: Callable[[Any], Any], lanes: Any, nan_aware: bool = True, reread: Reread = "always") -> Graph:
    leaves, form = tree_flatten(lanes)
    tracer = Tracer(Graph(nan_aware, reread))
    examples = [leaf[:1].repeat(LANES) for leaf in leaves]
    for position, example in enumerate(examples):
        tracer.graph.inputs.append(tracer.graph.add("input", example.dtype, attr=position))
        tracer.bind(example, np.array(tracer.graph.inputs[-1:]))
    with tracer:
        results = tree_leaves(step(tree_unflatten(examples, form)))
    for example, result in zip(examples, results, strict=True):
        if (result.dtype, result.shape) != (example.dtype, example.shape):
            raise Unsupported(f"a step that turns a lane's {example.dtype} into {result.dtype}")
        tracer.graph.outputs.append(tracer.nodes(result).item())
    tracer.graph.prune()
    return tracer.graph


class Tracer(TorchFunctionMode):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.traced: dict[int, tuple[Tensor, Nodes]] = {}  # holding a tensor keeps its id unique

    def bind(self, tensor: Tensor, nodes: Nodes) -> Tensor:
        if tensor.dtype not in DTYPES:
            raise Unsupported(f"a tensor of {tensor.dtype}")
        if tensor.shape[:1] != (LANES,) or nodes.shape != (1, *tensor.shape[1:]):
            raise Unsupported("an operation that mixes the elements of a batch")
        self.traced[id(tensor)] = (tensor, nodes)
        return tensor

    def nodes(self, tensor: Tensor) -> Nodes:
        """A tensor's nodes. One that does not come from the lanes is a constant."""
        if id(tensor) in self.traced:
            return self.traced[id(tensor)][1]
        return ops.each(lambda v: self.graph.const(v, tensor.dtype), np.array(tensor.tolist(), dtype=object))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.__name__.strip("_").removeprefix("special_")
        if name in RANDOM:
            raise Unsupported(f"the op {name}")
        if not any(id(leaf) in self.traced for leaf in tree_leaves((args, kwargs))):
            return func(*args, **kwargs)
        if name in ("setitem", "accumulate"):
            return self.write("store" if name == "setitem" else name, *args)
        if name == "rarely":
            return self.rarely(*args)
        if name == "getitem" and id(args[0]) not in self.traced:
            return self.load(*args)
        if func.__name__ in ("__bool__", "__float__", "__int__", "__index__", "item", "tolist"):
            raise Unsupported("Python code that depends on a tensor's value")
        if func.__name__.endswith("_") and not func.__name__.endswith("__"):
            return self.in_place(name, *args, **kwargs)

        result = func(*args, **kwargs)
        if name in METADATA and not isinstance(result, Tensor):
            return result
        if func is Tensor.where:
            args = (args[1], args[0], *args[2:])
        if name == "view" and isinstance(args[-1], torch.dtype):
            name = "bitcast"
        if name in ops.COMPOSITES:
            composite = _checked(name, ops.COMPOSITES[name], args, kwargs)
            with self:
                return composite()
        if name in ops.LAYOUTS:
            nodes = self.layout(func, args, kwargs)
        elif name in FILLED_LIKE:
            nodes = self.nodes(result[:1])
        elif name in ops.RULES:
            nodes = self.lower(name, tree_leaves(result)[0], args, kwargs)
        else:
            raise Unsupported(f"the op {name}")
        for tensor, array in zip(tree_leaves(result), tree_leaves(nodes), strict=True):
            self.bind(tensor, ops.cast(self.graph, tensor.dtype, array))
        return result

    def lower(self, name: str, result: Tensor, args: Any, kwargs: Any) -> Any:
        if any(id(x) in self.traced and x.ndim < result.ndim for x in tree_leaves((args, kwargs))):
            raise Unsupported(f"{name} with the batch dimension broadcast against another")
        args, kwargs = tree_map_only(Tensor, self.nodes, (args, kwargs))
        return _checked(name, ops.RULES[name], (self.graph, result.dtype, *args), kwargs)()

    def layout(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Run an operation on the elements' serial numbers, to see where each one goes."""
        pool: list[Node] = []

        def number(tensor: Tensor) -> Tensor:
            if id(tensor) not in self.traced or (tensor is not args[0] and func is Tensor.__getitem__):
                raise Unsupported(f"{func.__name__} by a tensor, or with one from outside the batch")
            nodes = self.nodes(tensor)
            serial = torch.arange(len(pool), len(pool) + nodes.size).view(nodes.shape)
            pool.extend(nodes.flat)
            return serial * LANES + torch.arange(LANES).view(-1, *[1] * (nodes.ndim - 1))

        def follow(serial: Tensor) -> Nodes:
            if not serial.ndim or len(serial) != LANES or (serial.movedim(0, -1) % LANES != torch.arange(LANES)).any():
                raise Unsupported(f"{func.__name__} across the batch dimension")
            return np.array(pool)[serial[:1].numpy() // LANES]

        args, kwargs = tree_map_only(Tensor, number, (args, kwargs))
        return tree_map_only(Tensor, follow, func(*args, **kwargs))

    def in_place(self, name: str, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        memory = target.untyped_storage().data_ptr()
        sharers = [t for t, _ in self.traced.values() if t.untyped_storage().data_ptr() == memory]
        if len(sharers) != 1 or sharers[0] is not target or not hasattr(target, name):
            raise Unsupported(f"the in-place op {name}_")
        with self:
            result = getattr(target, name)(*args, **kwargs).to(target.dtype)
        return self.bind(target.copy_(result), self.nodes(result))

    def address(self, table: Tensor, index: Any) -> tuple[Node, RowKind, torch.Size]:
        """Where `table[index]` begins, the table's number and the row's length, and the row's shape."""
        g, index = self.graph, index if isinstance(index, tuple) else (index,)
        if id(table) in self.traced or table.dtype not in DTYPES[1:]:
            raise Unsupported("assignment to part of a tensor, or a table of an unusual dtype")
        if not all(id(i) in self.traced and i.ndim == 1 and i.dtype != torch.bool for i in index):
            raise Unsupported("an index that is not one integer for each element of the batch")
        dtype = torch.int32 if table.numel() < 2**31 else torch.int64
        offset = None
        for dim, i in enumerate(index):
            node = g.cast(self.nodes(i).item(), dtype)
            if i.dtype == torch.int64:  # a negative int64 index counts from the end; int32 is the fast kind
                wrapped = g.add("add", dtype, node, g.const(table.shape[dim], dtype))
                node = g.add("select", dtype, g.add("lt", torch.bool, node, g.const(0, dtype)), wrapped, node)
            node = g.add("mul", dtype, node, g.const(math.prod(table.shape[dim + 1 :]), dtype))
            offset = node if offset is None else g.add("add", dtype, offset, node)
        assert offset is not None
        row = table.shape[len(index) :]
        return offset, (g.table(table), row.numel()), row

    def load(self, table: Tensor, index: Any) -> Tensor:
        offset, place, row = self.address(table, index)
        return self.bind(table[index], np.array(self.graph.load(table.dtype, offset, place)).reshape(1, *row))

    def write(self, op: str, table: Tensor, index: Any, values: Any) -> None:
        offset, place, row = self.address(table, index)
        nodes = ops.cast(self.graph, table.dtype, self.nodes(values) if isinstance(values, Tensor) else values)
        self.graph.add(op, table.dtype, offset, *np.broadcast_to(nodes, (1, *row)).flat, attr=place)

    def rarely(self, mask: Tensor, compute: Callable[[], Tensor], otherwise: Tensor) -> Tensor:
        outside = dict(self.traced)
        with self.graph.branch() as body, self:
            result = torch.where(mask.view(-1, *[1] * (otherwise.ndim - 1)), compute(), otherwise)
        if any(node.op in WRITES for node in body):
            raise Unsupported("a write inside rarely()")
        results, self.traced = list(self.nodes(result).flat), outside
        arguments = (self.nodes(mask).item(), *self.nodes(otherwise).flat)
        node = self.graph.add("rarely", result.dtype, *arguments, attr=(body, results))
        return self.bind(result, np.array(self.graph.columns(node, len(results))).reshape(1, *result.shape[1:]))


def _checked(name: str, rule: Callable[..., Any], args: Any, kwargs: Any) -> Callable[[], Any]:
    """The call of a rule, refused if it has an argument that the rule would not honour."""
    kwargs = {{"axis": "dim", "keepdims": "keepdim"}.get(key, key): value for key, value in kwargs.items()}
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError:
        raise Unsupported(f"the op {name} with these arguments") from None
    return partial(rule, *args, **kwargs)
