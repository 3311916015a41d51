"""Emit a flight's loads and writes, each by the instructions of `memory.py` that suit its table."""

from typing import TYPE_CHECKING

import torch

from rltorch.fuse import memory, pages
from rltorch.fuse.nodes import Node, tables_written
from rltorch.fuse.writer import TYPES, vector

if TYPE_CHECKING:
    from rltorch.fuse.flight import Flight


def rows(flight: "Flight", node: Node, offsets: str) -> list[str]:
    table = flight.tables[node.attr.table]
    return memory.pointers(flight.w, table, memory.ELEMENTS[node.dtype], offsets, last_offset(flight, node))


def last_offset(flight: "Flight", node: Node) -> int:
    return _size(flight, node) - int(node.attr.length)


def slack(flight: "Flight", node: Node) -> int:
    """How many elements past the end of its table a load may reach."""
    return pages.slack_bytes(flight.graph.tables[node.attr.table]) // node.dtype.itemsize


def _size(flight: "Flight", node: Node) -> int:
    return flight.graph.tables[node.attr.table].nbytes // node.dtype.itemsize


def load(flight: "Flight", node: Node, offsets: str, *level: str) -> list[str]:
    """The columns, for one vector of lanes."""
    w, length = flight.w, node.attr.length
    if node.attr.scan:
        return memory.scan_rows(w, rows(flight, node, offsets), node.attr, *level)
    if _fits_registers(flight, node):
        return [_look_up(flight, node, offsets, column) for column in range(length)]
    columns = memory.load_rows(w, rows(flight, node, offsets), memory.ELEMENTS[node.dtype], length, slack(flight, node))
    return [memory.unpacked(w, column, node.dtype) for column in columns]


def _fits_registers(flight: "Flight", node: Node) -> bool:
    is_small = node.dtype.itemsize == 4 and _size(flight, node) * node.attr.length <= memory.SMALL_TABLE
    return is_small and flight.is_avx512 and node.attr.table not in tables_written(flight.graph.nodes)


def _look_up(flight: "Flight", node: Node, offsets: str, column: int) -> str:
    w = flight.w
    start = w.offset(flight.tables[node.attr.table], "i32", column)
    found = memory.look_up(w, start, _size(flight, node) - column, w.convert("trunc", offsets, vector(16, "i32")))
    return w.convert("bitcast", found, vector(16, TYPES[node.dtype]))


def write(flight: "Flight", node: Node) -> None:
    offset, mask, *values = node.args
    if mask.equals(True):
        _write_all(flight, node)
        return
    w, lanes = flight.w, flight.get(mask)
    some_idle = flight.any([w.binary("xor", part, w.splat(flight.width, torch.bool, True)) for part in lanes])
    with w.when(w.binary("xor", some_idle, 1)):
        _write_all(flight, node)
    if not flight.alone:
        with w.when(some_idle), flight.each_lane(flight.only_real(lanes), [offset, *values]) as (lane, _):
            _write_all(lane, node)


def _write_all(flight: "Flight", node: Node) -> None:
    w, element, add = flight.w, memory.ELEMENTS[node.dtype], ""
    columns = [flight.get(value) for value in node.args[2:]]
    if node.op == "accumulate":
        is_contended = flight.plan.cuda and not flight.plan.one_pass
        add = ("atomicrmw " if is_contended else "") + memory.addition(node.dtype)
    if node.op == "accumulate" and flight.plan.block > 1:
        real, nothing = flight.real(), w.splat(flight.width, node.dtype, -0.0)
        columns = [[w.select(*pair, nothing) for pair in zip(real, parts, strict=True)] for parts in columns]
    for offsets, *values in zip(flight.get(node.args[0]), *columns, strict=True):
        packed = [w.convert("zext", value, vector(flight.width, element)) for value in values]
        memory.store_rows(w, rows(flight, node, offsets), element, packed, add)
