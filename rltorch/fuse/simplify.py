"""Cheaper ways to compute a node. Each gives the very same bits."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rltorch.fuse.nodes import Node

if TYPE_CHECKING:
    from rltorch.fuse.graph import Graph

NUMPY: dict[torch.dtype, Any] = {
    torch.bool: np.bool_, torch.int32: np.int32, torch.int64: np.int64,
    torch.float32: np.float32, torch.float64: np.float64,
}  # fmt: skip
FOLDS: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative, "abs": np.abs,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert,
    "shl": np.left_shift, "shr": np.right_shift, "sqrt": np.sqrt,
    "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint,
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "maximum": lambda x, y: x if x > y or x != x else y,
    "minimum": lambda x, y: x if x < y or x != x else y,
}  # fmt: skip
COMMUTATIVE = ("add", "mul", "and", "or", "xor")


def simplified(g: "Graph", op: str, dtype: torch.dtype, args: tuple[Node, ...]) -> Node | None:
    """A node that equals `op(*args)` and costs less, if one is known."""
    if op == "select":
        return _select(g, *args)
    if op == "cast" and dtype == torch.float32 and args[0].op == "sqrt":
        (x,) = args[0].args  # a float32's root, taken in float64, rounds to its float32 root
        return g.add("sqrt", dtype, *x.args) if x.op == "cast" and x.args[0].dtype == dtype else None
    if op not in FOLDS:
        return None
    if all(arg.op == "const" for arg in args):
        with np.errstate(all="ignore"):
            return g.const(FOLDS[op](*(NUMPY[arg.dtype](arg.attr) for arg in args)).item(), dtype)
    if len(args) == 1:
        return args[0].args[0] if op == args[0].op == "not" else None
    x, y = args
    if x.op == "const" and op in COMMUTATIVE:
        x, y = y, x
    if y.op == "const":
        return _with_constant(g, op, x, y)
    if x is y and op in ("and", "or"):
        return x
    if x.op == y.op == "select" and x.args[0] is y.args[0]:
        return _of_selects(g, op, dtype, x, y)
    return None


def _select(g: "Graph", mask: Node, x: Node, y: Node) -> Node | None:
    if mask.op == "const":
        return x if mask.attr else y
    if x is y:
        return x
    if x.dtype == torch.bool and y.equals(False):
        return g.add("and", torch.bool, mask, x)
    if x.dtype == torch.bool and x.equals(True):
        return g.add("or", torch.bool, mask, y)
    return None


def _with_constant(g: "Graph", op: str, x: Node, constant: Node) -> Node | None:
    k = constant.attr
    if op in ("mul", "div") and k == 1:
        return x
    if op == "lt" and 0 <= k <= 1 and (bits := _fraction_bits(x)):
        return g.add("lt", torch.bool, bits, g.const(math.ceil(k * 2**24), bits.dtype))
    if x.dtype.is_floating_point:
        if op == "div" and abs(math.frexp(k)[0]) == 0.5 and 2.0**-100 < abs(k) < 2.0**100:
            return g.add("mul", x.dtype, x, g.const(1 / k, x.dtype))
        # Adding 0.0 is not idle: it turns -0.0 into 0.0.
        return x if k == 0 and op == ("sub" if math.copysign(1, k) > 0 else "add") else None
    if k == 0 and op in ("add", "sub", "or", "xor", "shl", "shr"):
        return x
    if k == 0 and op in ("mul", "and"):
        return constant
    if k == (True if x.dtype == torch.bool else -1):
        return {"and": x, "or": constant}.get(op)
    return None


def _fraction_bits(x: Node) -> Node | None:
    """The integer of 24 bits that `x` is 2^-24 times, as a uniform draw is."""
    if x.op != "mul" or not x.args[1].equals(2.0**-24) or x.args[0].op != "cast":
        return None
    (bits,) = x.args[0].args
    return bits if bits.op == "and" and bits.args[1].equals(2**24 - 1) else None


def _of_selects(g: "Graph", op: str, dtype: torch.dtype, x: Node, y: Node) -> Node | None:
    """Select once, after the operation, if on one side it comes to a constant."""
    sides = list(zip(x.args[1:], y.args[1:], strict=True))
    if not any(a.op == b.op == "const" for a, b in sides):
        return None
    mask, (chosen, other) = x.args[0], (g.add(op, dtype, a, b) for a, b in sides)
    if op == "mul" and chosen.op == "const":  # as when a discount of 0 cancels all that was worked out
        other = _given_false(g, mask, other)
    return g.add("select", dtype, mask, chosen, other)


def _given_false(g: "Graph", mask: Node, value: Node) -> Node:
    """The value in the lanes where the mask is false, with none of the arithmetic that serves the other lanes."""
    new = {mask: g.const(False, torch.bool)}
    cone, pending = set[Node](), [value]
    while pending:
        node = pending.pop()
        if node not in cone and node is not mask and node.op not in ("column", "input", "const", "local"):
            cone.add(node)
            pending += node.args
    for node in [node for node in g.nodes if node in cone]:
        if any(arg in new for arg in node.args):
            args = [new.get(arg, arg) for arg in node.args]
            new[node] = (
                g.cast(args[0], node.dtype) if node.op == "cast" else g.add(node.op, node.dtype, *args, attr=node.attr)
            )
    return new.get(value, value)
