"""What one lane does in one step, as a graph of scalar operations."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

WRITES = ("store", "accumulate")
MAX_NODES = 40_000  # past this, compiling takes longer than most jobs

RowKind = tuple[int, int]  # a table's number, and the length of a row
# When a row is read again after a store. Lanes that share a table must "always". One that has its own can
# patch its registers and "never", or, if it runs alone and can branch, do so only "if hit".
Reread = Literal["always", "never", "if hit"]


class Unsupported(Exception):
    """The step cannot be fused. The message names what it was that stood in the way."""


@dataclass(eq=False)
class Node:
    """One operation. Most are plain arithmetic on `args`; these are not:

    input              attr: the position of a lane tensor
    const              attr: the value
    load               args: offset           attr: (table, length of the row)
    store, accumulate  args: offset, *values  attr: (table, length of the row)
    rarely             args: mask, *defaults  attr: (body, the body's results)
    column             args: a load or rarely attr: which of its values
    """

    op: str
    dtype: torch.dtype
    args: tuple["Node", ...] = ()
    attr: Any = None

    def within(self) -> list["Node"]:
        """This node and all that its body holds."""
        body = self.attr[0] if self.op == "rarely" else []
        return [self, *(inner for node in body for inner in node.within())]

    def narrow(self) -> "Node":
        """The int32 that this int64 was widened from, if any. PyTorch wants int64 indices, and vectors do not."""
        widened = self.op == "cast" and (self.args[0].dtype, self.dtype) == (torch.int32, torch.int64)
        return self.args[0] if widened else self

    def needs(self) -> list["Node"]:
        return [*self.args, *(self.attr[1] if self.op == "rarely" else ())]


class Graph:
    """Nodes in the order they run. Asking twice for the same arithmetic gives the same node."""

    def __init__(self, nan_aware: bool, reread: Reread) -> None:
        self.nan_aware = nan_aware  # whether a maximum or minimum must pass NaN on, as PyTorch's does
        self.reread = reread
        self.nodes: list[Node] = []
        self.inputs: list[Node] = []
        self.outputs: list[Node] = []
        self.tables: list[Tensor] = []
        self._known: dict[tuple[Any, ...], Node] = {}
        self._rows: dict[tuple[Node, RowKind], tuple[list[Node], int]] = {}  # with the number of writes before each
        self._writes: list[Node] = []

    def add(self, op: str, dtype: torch.dtype, *args: Node, attr: Any = None) -> Node:
        if len(self.nodes) > MAX_NODES:
            raise Unsupported(f"a step of more than {MAX_NODES:,} operations")
        node = Node(op, dtype, args, attr)
        if op not in ("load", "rarely", *WRITES):
            first = self._known.setdefault((op, dtype, args, repr(attr)), node)
            if first is not node:
                return first
        if op not in ("const", "input"):
            self.nodes.append(node)
        if op in WRITES:
            self._writes.append(node)
        return node

    def columns(self, source: Node, count: int) -> list[Node]:
        return [self.add("column", source.dtype, source, attr=k) for k in range(count)]

    def load(self, dtype: torch.dtype, offset: Node, place: RowKind) -> list[Node]:
        """A row of a table. One that was read before is kept, if `reread` covers the writes since."""

        def read() -> list[Node]:
            return self.columns(self.add("load", dtype, offset, attr=place), place[1])

        row, seen = self._rows.get((offset, place), ([], 0))
        since = [write for write in self._writes[seen:] if write.attr[0] == place[0]]
        if not row or any(self.reread == "always" or write.op != "store" or write.attr[1] > 1 for write in since):
            row, since = read(), []
        for where, value in (write.args for write in since):
            column = self.add("sub", offset.dtype, where, offset)

            def test(op: str, k: int, column: Node = column) -> Node:
                return self.add(op, torch.bool, column, self.const(k, offset.dtype))

            if self.reread == "never":
                row = [self.add("select", dtype, test("eq", k), value, old) for k, old in enumerate(row)]
            else:
                hit = self.add("and", torch.bool, test("ge", 0), test("lt", len(row)))
                with self.branch() as body:
                    fresh = read()
                row = self.columns(self.add("rarely", dtype, hit, *row, attr=(body, fresh)), len(row))
        self._rows[offset, place] = row, len(self._writes)
        return row

    def const(self, value: float, dtype: torch.dtype) -> Node:
        return self.add("const", dtype, attr=torch.tensor(value, dtype=dtype).item())

    def cast(self, x: Node, dtype: torch.dtype) -> Node:
        if x.dtype == dtype:
            return x
        if x.op == "const":
            return self.const(torch.tensor(x.attr, dtype=x.dtype).to(dtype).item(), dtype)
        if dtype == torch.bool:
            return self.add("ne", dtype, x, self.const(0, x.dtype))
        return self.add("cast", dtype, x) if x.narrow().dtype != dtype else x.narrow()

    def table(self, tensor: Tensor) -> int:
        """The number by which nodes refer to a table. Views of one tensor share it."""
        if not tensor.is_contiguous() or not tensor.numel():
            raise Unsupported("an indexed tensor that is empty or not contiguous")
        for number, known in enumerate(self.tables):
            if known.data_ptr() == tensor.data_ptr():
                return number
        self.tables.append(tensor)
        return len(self.tables) - 1

    @contextmanager
    def branch(self) -> Iterator[list[Node]]:
        """Collect new nodes in a body of their own, out of sight of later ones."""
        outer, known, rows = self.nodes, dict(self._known), dict(self._rows)
        self.nodes = []
        yield self.nodes
        self.nodes, self._known, self._rows = outer, known, rows

    def prune(self) -> None:
        """Drop the nodes that reach neither an output nor a table."""
        self.nodes = _prune(self.nodes, set(self.outputs))

    def phases(self) -> list[list[Node]]:
        """Cut the step wherever a lane could see what another lane does to a table.

        Eager PyTorch finishes each operation on all lanes before it starts the next. Finishing
        each phase on all lanes gives the same result.
        """
        phases: list[list[Node]] = [[]]
        touched: set[int] = set()
        written: set[int] = set()
        for node in self.nodes:
            reads, writes = _tables(node.within(), ["load"]), _tables([node], WRITES)
            if reads & written or writes & touched:
                phases.append([])
                touched, written = set(), set()
            phases[-1].append(node)
            touched |= reads | writes
            written |= writes
        return phases

    def written(self) -> list[Tensor]:
        return [self.tables[number] for number in sorted(_tables(self.nodes, WRITES))]


def _tables(nodes: list[Node], ops: Iterable[str]) -> set[int]:
    return {node.attr[0] for node in nodes if node.op in ops}


def _prune(nodes: list[Node], needed: set[Node]) -> list[Node]:
    kept = []
    for node in reversed(nodes):
        if node in needed or node.op in WRITES:
            needed.update(node.needs())
            if node.op == "rarely":
                node.attr = (_prune(node.attr[0], needed), node.attr[1])
            kept.append(node)
    return kept[::-1]
