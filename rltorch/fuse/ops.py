"""The lowering table: each PyTorch operation as scalar nodes.

A traced tensor of shape `[lanes, *rest]` is held as an array of nodes of shape `[1, *rest]`,
so NumPy does the broadcasting. A rule gets the graph, the dtype of the result and the
arguments of the call, with such arrays in place of tensors.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from rltorch.fuse.graph import Graph
from rltorch.fuse.nodes import Node
from rltorch.fuse.unsupported import Unsupported

Nodes = np.ndarray
Rule = Callable[..., Any]


def cast(g: Graph, dtype: torch.dtype, x: Any, *_: Any, **__: Any) -> Nodes:
    if not isinstance(x, Nodes):
        return np.array(g.const(x, dtype))
    return each(lambda node: g.cast(node, dtype), x)


def each(f: Callable[..., Node], *arrays: Nodes) -> Nodes:
    return np.asarray(np.frompyfunc(f, len(arrays), 1)(*arrays))


def arithmetic(op: str, g: Graph, dtype: torch.dtype, *xs: Any) -> Nodes:
    if dtype == torch.bool:
        op = {"add": "or", "maximum": "or", "mul": "and", "minimum": "and"}.get(op, op)
    return each(partial(g.add, op, dtype), *(cast(g, dtype, x) for x in xs))


def compare(op: str, g: Graph, _: torch.dtype, x: Nodes, y: Any) -> Nodes:
    if not x.size:
        return x
    like = [torch.empty([0] * v.ndim, dtype=v.flat[0].dtype) if isinstance(v, Nodes) else v for v in (x, y)]
    common = torch.result_type(*like)
    common = torch.int32 if common == torch.bool else common
    return each(partial(g.add, op, torch.bool), cast(g, common, x), cast(g, common, y))


def shift(op: str, g: Graph, dtype: torch.dtype, x: Nodes, bits: Any) -> Nodes:
    if not (isinstance(bits, int) and 0 <= bits < 8 * dtype.itemsize):
        raise Unsupported("a shift by anything but a small constant")
    return arithmetic(op, g, dtype, x, bits)


def where(g: Graph, dtype: torch.dtype, condition: Nodes, input: Any, other: Any) -> Nodes:
    return each(partial(g.add, "select", dtype), condition, cast(g, dtype, input), cast(g, dtype, other))


def clamp(g: Graph, dtype: torch.dtype, x: Nodes, min: Any = None, max: Any = None) -> Nodes:
    x = x if min is None else arithmetic("maximum", g, dtype, x, min)
    return x if max is None else arithmetic("minimum", g, dtype, x, max)


def bitcast(g: Graph, dtype: torch.dtype, x: Nodes, _: torch.dtype) -> Nodes:
    return each(partial(g.add, "bitcast", dtype), x)


def _axis(x: Nodes, dim: Any) -> int:
    if not isinstance(dim, int) or dim % x.ndim == 0:
        raise Unsupported("an operation over the batch dimension, or over several dimensions")
    return dim % x.ndim


def _slices(x: Nodes, dim: Any) -> list[Nodes]:
    return list(np.moveaxis(x, _axis(x, dim), 0))


def _tree(f: Callable[[Nodes, Nodes], Nodes], xs: list[Nodes]) -> Nodes:
    """Reduce in pairs, which keeps the chain of dependent instructions short."""
    half = len(xs) // 2
    return f(_tree(f, xs[:half]), _tree(f, xs[half:])) if half else xs[0]


def reduction(op: str, g: Graph, out: torch.dtype, x: Nodes, dim: Any = None, keepdim: bool = False, **_: Any) -> Nodes:
    terms = _slices(cast(g, out, x), dim) or [np.full(np.delete(x.shape, dim), g.const(op == "and", out))]
    y = _tree(partial(arithmetic, op, g, out), terms)
    return np.expand_dims(y, dim) if keepdim else y


def cumsum(g: Graph, out: torch.dtype, x: Nodes, dim: int, **_: Any) -> Nodes:
    return np.stack(list(accumulate(_slices(cast(g, out, x), dim), partial(arithmetic, "add", g, out))), dim)


def position(op: str, g: Graph, out: torch.dtype, x: Nodes, dim: Any = None, keepdim: bool = False) -> Nodes:
    """Where the first extreme lies. As in PyTorch, a NaN beats every number."""
    best, values = reduction(op, g, x.flat[0].dtype, x, dim), _slices(x, dim)
    found = np.full(best.shape, g.const(len(values) - 1, torch.int32))
    for k in reversed(range(len(values) - 1)):
        hit = arithmetic(
            "or", g, torch.bool, compare("eq", g, out, values[k], best), compare("ne", g, out, values[k], values[k])
        )
        found = where(g, torch.int32, hit, k, found)
    return cast(g, out, np.expand_dims(found, dim) if keepdim else found)


def extreme(op: str, g: Graph, out: torch.dtype, x: Nodes, dim: Any = None, keepdim: bool = False) -> Any:
    """`max` and `min`: of two tensors, or along a dimension with the positions."""
    if isinstance(dim, Nodes):
        return arithmetic(op, g, out, x, dim)
    return reduction(op, g, out, x, dim, keepdim), position(op, g, torch.int64, x, dim, keepdim)


def gather(g: Graph, out: torch.dtype, x: Nodes, dim: int, index: Nodes) -> Nodes:
    options = np.split(x, x.shape[_axis(x, dim)], dim)
    picked, index = np.broadcast_to(options[0], index.shape), each(Node.narrow, index)
    for k, option in enumerate(options[1:], 1):
        picked = where(g, out, compare("eq", g, out, index, k), option, picked)
    return picked


def _flipped(rule: Rule) -> Rule:
    return lambda g, dtype, x, y: rule(g, dtype, y, x)


_SPELLINGS = {
    "add": "add", "sub": "sub", "mul": "mul", "div": "div truediv true_divide", "neg": "neg", "abs": "abs",
    "sqrt": "sqrt", "maximum": "maximum clamp_min", "minimum": "minimum clamp_max",
    "and": "and bitwise_and logical_and", "or": "or bitwise_or logical_or",
    "xor": "xor bitwise_xor logical_xor", "not": "invert bitwise_not logical_not",
}  # fmt: skip

RULES: dict[str, Rule] = {
    **{name: partial(arithmetic, op) for op, names in _SPELLINGS.items() for name in names.split()},
    **{op: partial(compare, op) for op in ("eq", "ne", "lt", "le", "gt", "ge")},
    **dict.fromkeys(("to", "float", "double", "int", "long", "bool", "type_as"), cast),
    "rsub": _flipped(partial(arithmetic, "sub")),
    "lshift": partial(shift, "shl"),
    "rshift": partial(shift, "shr"),
    "where": where,
    "clamp": clamp,
    "clip": clamp,
    "bitcast": bitcast,
    "sum": partial(reduction, "add"),
    "any": partial(reduction, "or"),
    "all": partial(reduction, "and"),
    "amax": partial(reduction, "maximum"),
    "amin": partial(reduction, "minimum"),
    "max": partial(extreme, "maximum"),
    "min": partial(extreme, "minimum"),
    "argmax": partial(position, "maximum"),
    "argmin": partial(position, "minimum"),
    "cumsum": cumsum,
    "gather": gather,
    "take_along_dim": lambda g, out, x, indices, dim: gather(g, out, x, dim, indices),
}
