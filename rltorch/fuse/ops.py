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

from rltorch.fuse import wide
from rltorch.fuse.graph import Graph
from rltorch.fuse.nodes import Node
from rltorch.fuse.unsupported import Unsupported

Nodes = np.ndarray
Rule = Callable[..., Any]
C_FUNCTIONS = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "fmod",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh",
)  # fmt: skip


def cast(g: Graph, dtype: torch.dtype, x: Any) -> Nodes:
    if not isinstance(x, Nodes):
        return np.array(g.const(x, dtype))
    return each(lambda node: g.cast(node, dtype), x)


def each(f: Callable[..., Node], *arrays: Nodes) -> Nodes:
    with np.errstate(all="ignore"):  # NumPy would warn of each NaN that `f` meets among constants
        return np.asarray(np.frompyfunc(f, len(arrays), 1)(*arrays))


def arithmetic(op: str, g: Graph, dtype: torch.dtype, *xs: Any) -> Nodes:
    if dtype == torch.bool:
        op = {"add": "or", "maximum": "or", "mul": "and", "minimum": "and"}.get(op, op)
    return each(partial(g.add, op, dtype), *(cast(g, dtype, x) for x in xs))


def scaled(op: str, g: Graph, dtype: torch.dtype, x: Any, other: Any, alpha: float = 1) -> Nodes:
    return arithmetic(op, g, dtype, x, other if alpha == 1 else arithmetic("mul", g, dtype, other, alpha))


def rounding(op: str, g: Graph, dtype: torch.dtype, x: Nodes) -> Nodes:
    return arithmetic(op, g, dtype, x) if dtype.is_floating_point else x


def divide(g: Graph, dtype: torch.dtype, x: Any, other: Any, rounding_mode: str | None = None) -> Nodes:
    quotient = arithmetic("div" if dtype.is_floating_point else "quotient", g, dtype, x, other)
    return rounding("trunc", g, dtype, quotient) if rounding_mode else quotient


def c_function(name: str, g: Graph, dtype: torch.dtype, *xs: Any) -> Nodes:
    """A float64 function, from the C library."""
    return each(partial(g.add, "call", dtype, attr=name), *(cast(g, dtype, x) for x in xs))


def compare(op: str, g: Graph, _: torch.dtype, x: Nodes, y: Any) -> Nodes:
    if not x.size:
        return x
    like = [torch.empty([0] * v.ndim, dtype=v.flat[0].dtype) if isinstance(v, Nodes) else v for v in (x, y)]
    common = torch.result_type(*like)
    common = torch.int32 if common == torch.bool else common
    return each(partial(g.add, op, torch.bool), cast(g, common, x), cast(g, common, y))


def shift(op: str, g: Graph, dtype: torch.dtype, x: Nodes, bits: Any) -> Nodes:
    """As in PyTorch, a shift that is negative or too long moves every bit out."""
    bits, last = cast(g, dtype, bits), 8 * dtype.itemsize - 1
    fits = compare("eq", g, dtype, arithmetic("and", g, dtype, bits, ~last), 0)
    shifted = arithmetic(op, g, dtype, x, where(g, dtype, fits, bits, last))
    return where(g, dtype, fits, shifted, 0) if op == "shl" else shifted


def where(g: Graph, dtype: torch.dtype, condition: Nodes, input: Any, other: Any) -> Nodes:
    return each(partial(g.add, "select", dtype), condition, cast(g, dtype, input), cast(g, dtype, other))


def clamp(g: Graph, dtype: torch.dtype, x: Nodes, min: Any = None, max: Any = None) -> Nodes:
    x = x if min is None else arithmetic("maximum", g, dtype, x, min)
    return x if max is None else arithmetic("minimum", g, dtype, x, max)


def bitcast(g: Graph, dtype: torch.dtype, x: Nodes, _: torch.dtype) -> Nodes:
    return each(lambda node: node if node.dtype == dtype else g.add("bitcast", dtype, node), x)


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
    if isinstance(dim, tuple | list) and dim:
        for axis in sorted((_axis(x, one) for one in dim), reverse=True):
            x = reduction(op, g, out, x, axis, keepdim)
        return x
    if op == "maximum" and x.shape == (1, x.size) and _axis(x, dim) and x.size and (top := wide.maximum(g, x[0])):
        return np.full((1, 1) if keepdim else (1,), top)
    terms = _slices(cast(g, out, x), dim) or [np.full(np.delete(x.shape, dim), g.const(op in ("and", "mul"), out))]
    y = _tree(partial(arithmetic, op, g, out), terms)
    return np.expand_dims(y, dim) if keepdim else y


def running(op: str, g: Graph, out: torch.dtype, x: Nodes, dim: int, **_: Any) -> Nodes:
    return np.stack(list(accumulate(_slices(cast(g, out, x), dim), partial(arithmetic, op, g, out))), dim)


def count_true(g: Graph, out: torch.dtype, flags: Nodes) -> Nodes:
    if words := wide.flag_words(g, flags[0]):
        return np.array([wide.count(g, words)])
    return running("add", g, out, flags, 1)[:, -1]


def nth_true(g: Graph, out: torch.dtype, flags: Nodes, rank: Nodes) -> Nodes:
    if words := wide.flag_words(g, flags[0]):
        return np.array([wide.nth(g, words, g.cast(rank.item(), out), flags.size)])
    passed = compare("le", g, out, running("add", g, out, flags, 1)[:, :-1], rank[:, None])
    return reduction("add", g, out, passed, 1)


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


def take_along(g: Graph, out: torch.dtype, x: Nodes, indices: Nodes, dim: Any = None) -> Nodes:
    options, indices = np.split(x, x.shape[_axis(x, dim)], dim), each(Node.narrow, indices)
    picked = np.broadcast_arrays(options[0], indices)[0]
    for k, option in enumerate(options[1:], 1):
        picked = where(g, out, compare("eq", g, out, indices, k), option, picked)
    return picked


def _corner(x: Nodes, dim: int, index: Nodes) -> tuple[slice, ...]:
    """The part of `x` that an index along `dim` can reach."""
    return tuple(slice(None) if axis == _axis(x, dim) else slice(size) for axis, size in enumerate(index.shape))


def gather(g: Graph, out: torch.dtype, x: Nodes, dim: int, index: Nodes) -> Nodes:
    return take_along(g, out, x[_corner(x, dim, index)], index, dim)


def scatter(add: bool, g: Graph, out: torch.dtype, x: Nodes, dim: int, index: Nodes, src: Any) -> Nodes:
    x, corner, src = x.copy(), _corner(x, dim, index), cast(g, out, src)
    src = src[tuple(map(slice, index.shape))] if src.ndim else np.broadcast_to(src, index.shape)
    places = np.arange(x.shape[dim]).astype(object).reshape(-1, *[1] * (x.ndim - 1 - _axis(x, dim)))
    for place, value in zip(_slices(each(Node.narrow, index), dim), _slices(src, dim), strict=True):
        hit = compare("eq", g, out, np.expand_dims(place, dim), each(lambda k: g.const(k, torch.int32), places))
        value = np.expand_dims(value, dim)
        x[corner] = where(g, out, hit, arithmetic("add", g, out, x[corner], value) if add else value, x[corner])
    return x


def _flipped(rule: Rule) -> Rule:
    return lambda g, dtype, x, y: rule(g, dtype, y, x)


RULES: dict[str, Rule] = {
    **{op: partial(arithmetic, op) for op in ("mul", "neg", "abs", "sqrt", "maximum", "minimum")},
    **{op: partial(arithmetic, op) for op in ("and", "or", "xor", "not")},
    **{op: partial(compare, op) for op in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{op: partial(rounding, op) for op in ("floor", "ceil", "trunc")},
    **{name: partial(c_function, name) for name in C_FUNCTIONS},
    "to": cast,
    "add": partial(scaled, "add"),
    "sub": partial(scaled, "sub"),
    "rsub": _flipped(partial(arithmetic, "sub")),
    "div": divide,
    "round": partial(rounding, "rint"),
    "lshift": partial(shift, "shl"),
    "rshift": partial(shift, "shr"),
    "rlshift": _flipped(partial(shift, "shl")),
    "rrshift": _flipped(partial(shift, "shr")),
    "where": where,
    "clamp": clamp,
    "bitcast": bitcast,
    "sum": partial(reduction, "add"),
    "prod": partial(reduction, "mul"),
    "any": partial(reduction, "or"),
    "all": partial(reduction, "and"),
    "amax": partial(reduction, "maximum"),
    "amin": partial(reduction, "minimum"),
    "max": partial(extreme, "maximum"),
    "min": partial(extreme, "minimum"),
    "argmax": partial(position, "maximum"),
    "argmin": partial(position, "minimum"),
    "count_true": count_true,
    "nth_true": nth_true,
    "cumsum": partial(running, "add"),
    "cumprod": partial(running, "mul"),
    "gather": gather,
    "take_along_dim": take_along,
    "scatter": partial(scatter, False),
    "scatter_add": partial(scatter, True),
}
