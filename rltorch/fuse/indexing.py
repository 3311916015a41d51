"""Reads and writes of tables: where the cells of `table[index]` lie."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltorch.fuse import ops
from rltorch.fuse.bindings import WHOLE_WRITE, Bindings, check_dtype, places
from rltorch.fuse.graph import MAX_NODES, Graph
from rltorch.fuse.nodes import Node, RowKind
from rltorch.fuse.ops import Nodes
from rltorch.fuse.unsupported import Unsupported


def load(bindings: Bindings, table: Tensor, index: Any) -> Tensor:
    shape, rows = _cells(bindings, table, index)
    nodes = [node for offset, kind in rows for node in bindings.graph.load(table.dtype, offset, kind)]
    return bindings.example(np.array(nodes, dtype=object).reshape(shape), table.dtype)


def write(bindings: Bindings, op: str, table: Tensor, index: Any, values: Any, where: Tensor | None = None) -> None:
    g, (shape, rows) = bindings.graph, _cells(bindings, table, index)
    mask = g.const(True, torch.bool) if where is None else bindings.scalar(where)
    if mask.dtype != torch.bool or (op == "accumulate" and table.dtype == torch.bool):
        raise Unsupported(f"{op}() with these dtypes")
    values = bindings.operand(values, len(shape)) if isinstance(values, Tensor) else values
    nodes = iter(np.broadcast_to(ops.cast(g, table.dtype, values), shape).flat)
    for offset, kind in rows:
        g.write(op, offset, mask, [next(nodes) for _ in range(kind.length)], kind)


def _cells(bindings: Bindings, table: Tensor, index: Any) -> tuple[tuple[int, ...], list[tuple[Node, RowKind]]]:
    """The shape of `table[index]` for one lane, and its stretches of neighbouring cells, each with its offset."""
    g, index = bindings.graph, index if isinstance(index, tuple) else (index,)
    check_dtype(table)
    ndim = max((i.ndim for i in index if isinstance(i, Tensor)), default=0)
    if table in bindings:
        raise Unsupported("a tensor of the batch in place of a table")
    if not ndim:
        raise Unsupported(WHOLE_WRITE)
    fixed, arrays = separate(table, tuple(bindings.operand(i, ndim) if isinstance(i, Tensor) else i for i in index))
    view, dims = table[fixed], list(arrays)
    if dims[0] > 0 and dims[-1] - dims[0] < len(dims):
        raise Unsupported("an index that puts the batch dimension after another")

    row = view[tuple(0 if dim in arrays else slice(None) for dim in range(view.ndim))]
    if row.numel() > MAX_NODES:
        raise Unsupported(f"a row of more than {MAX_NODES:,} cells")
    cells = places(row).ravel() - table.storage_offset()
    stretches = np.split(cells, np.flatnonzero(np.diff(cells) != 1) + 1) if cells.size else []
    dtype = torch.int32 if table.numel() < 2**31 else torch.int64
    together, rows = np.broadcast(*arrays.values()), []
    for nodes in together:
        offset = g.const(0, dtype)
        for dim, node in zip(dims, nodes, strict=True):
            term = g.add("mul", dtype, _position(g, node, view.shape[dim], dtype), g.const(view.stride(dim), dtype))
            offset = g.add("add", dtype, offset, term)
        for stretch in stretches:
            start = g.add("add", dtype, offset, g.const(int(stretch[0]), dtype))
            rows.append((start, RowKind(g.table(table), len(stretch))))
    return (*together.shape, *row.shape), rows


def separate(x: Tensor, index: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[int, Nodes]]:
    """An index without its arrays of nodes; and the arrays, by the dimension of `x[that index]` which they index."""
    fixed = tuple(slice(None) if isinstance(i, Nodes) and i.dtype == object else i for i in index)
    for i in fixed:
        parts = (i.start, i.stop, i.step) if isinstance(i, slice) else (i,)
        if not all(part is None or part is ... or _is_integer(part) for part in parts):
            raise Unsupported("an index that is not a tensor, an integer or a fixed slice")
    kept = [i for i in index if not _is_integer(i)]
    arrays, dim = {}, 0
    for i in kept:
        if isinstance(i, Nodes):
            arrays[dim] = i
        dim += x[fixed].ndim - len(kept) + 1 if i is ... else 1
    return fixed, arrays


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _position(g: Graph, index: Node, size: int, dtype: torch.dtype) -> Node:
    """A negative int64 index counts from the end. An int32 is the fast kind, and must not be negative."""
    if index.dtype not in (torch.int32, torch.int64):
        raise Unsupported(f"an index of {index.dtype}")
    node = g.cast(index, dtype)
    return node if index.dtype == torch.int32 and index.op != "const" else wrapped(g, node, size)


def wrapped(g: Graph, index: Node, size: int) -> Node:
    negative = g.add("lt", torch.bool, index, g.const(0, index.dtype))
    return g.add("select", index.dtype, negative, g.add("add", index.dtype, index, g.const(size, index.dtype)), index)
