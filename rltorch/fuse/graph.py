"""What one lane does in one step, as a graph of scalar operations."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import torch
from torch import Tensor

from rltorch.fuse.nodes import WRITES, Body, Node, Result, RowKind, tables_written
from rltorch.fuse.simplify import simplified
from rltorch.fuse.unsupported import Unsupported

MAX_NODES = 40_000  # past this, compiling takes longer than most jobs
LONG_ROW = 24

# When a row is read again after a store. Lanes that share a table must "always". One that has its own can
# patch its registers and "never", or, if it runs alone and can branch, do so only "if hit".
Reread = Literal["always", "never", "if hit"]


class Graph:
    """Nodes in the order they run. Asking twice for the same arithmetic gives the same node."""

    def __init__(self, nan_free: Sequence[Tensor], reread: Reread, scans: bool) -> None:
        self.nan_free = {table.data_ptr() for table in nan_free}
        self.scans = scans  # whether a lane can scan a long row with vectors of its own
        self.reread = reread
        self.nodes: list[Node] = []
        self.inputs: list[Node] = []
        self.outputs: list[Node] = []
        self.busy: Body | None = None  # its one result says whether a step can still change the lane
        self.tables: list[Tensor] = []
        self.place = ""  # the file and line for which nodes are being added
        self._constants: dict[tuple[torch.dtype, str], Node] = {}
        self._known: dict[tuple[Any, ...], Node] = {}
        self._rows: dict[tuple[Any, ...], tuple[list[Node], int]] = {}  # with the number of writes before each
        self._writes: list[Node] = []

    def add(self, op: str, dtype: torch.dtype, *args: Node, attr: Any = None) -> Node:
        """A node whose value depends on its arguments alone."""
        key = (op, dtype, args, attr)
        if key not in self._known:
            self._known[key] = simplified(self, op, dtype, args) or self.append(Node(op, dtype, args, attr))
        return self._known[key]

    def once(self, key: tuple[Any, ...], make: Callable[[], list[Node]]) -> list[Node]:
        if key not in self._rows:
            self._rows[key] = make(), len(self._writes)
        return self._rows[key][0]

    def append(self, node: Node) -> Node:
        if len(self.nodes) > MAX_NODES:
            raise Unsupported(f"a step of more than {MAX_NODES:,} operations")
        node.place = self.place
        self.nodes.append(node)
        if node.op in (*WRITES, "repeat"):
            self._writes.append(node)
        return node

    def const(self, value: float, dtype: torch.dtype) -> Node:
        key = (dtype, repr(value))
        if key not in self._constants:
            wide = torch.float64 if dtype.is_floating_point else torch.int64 if dtype == torch.int32 else dtype
            rounded = torch.tensor(value, dtype=wide).to(dtype).item()  # an int32 wraps, as in PyTorch's arithmetic
            node = Node("const", dtype, attr=rounded)
            self._constants[key] = self._constants.setdefault((dtype, repr(rounded)), node)
        return self._constants[key]

    def cast(self, x: Node, dtype: torch.dtype) -> Node:
        if x.dtype == dtype:
            return x
        if x.op == "const":
            return self.const(torch.tensor(x.attr, dtype=x.dtype).to(dtype).item(), dtype)
        if dtype == torch.bool:
            return self.add("ne", dtype, x, self.const(0, x.dtype))
        return self.add("cast", dtype, x) if x.narrow().dtype != dtype else x.narrow()

    def table(self, tensor: Tensor) -> int:
        """The number by which nodes refer to a table. Views of all of one tensor share it."""
        if not tensor.is_contiguous() or not tensor.numel():
            raise Unsupported("an indexed tensor that is empty or not contiguous")
        for number, known in enumerate(self.tables):
            if (known.data_ptr(), known.nbytes) == (tensor.data_ptr(), tensor.nbytes):
                return number
        self.tables.append(tensor)
        return len(self.tables) - 1

    def written(self) -> list[Tensor]:
        return [self.tables[number] for number in sorted(tables_written(self.nodes))]

    def read(self, dtype: torch.dtype, offset: Node, kind: RowKind, *level: Node) -> list[Node]:
        load = self.append(Node("load", dtype, (offset, *level), kind))
        return [self.add("column", torch.int32 if level else dtype, load, attr=k) for k in range(kind.columns())]

    def is_nan_free(self, table: int) -> bool:
        return self.tables[table].data_ptr() in self.nan_free

    def long_row(self, nodes: Sequence[Node]) -> Node | None:
        """The load of a long row of floats that these nodes are all of, if the table still holds them."""
        if not self._is_long(nodes[0].dtype, len(nodes)) or nodes[0].op != "column":
            return None
        load = nodes[0].args[0]
        row, seen = self._rows.get((*load.args[:1], load.attr, load.dtype), ([], 0))
        return load if row == list(nodes) and load.attr.table not in tables_written(self._writes[seen:]) else None

    def _is_long(self, dtype: torch.dtype, length: int) -> bool:
        return self.scans and dtype == torch.float32 and length >= LONG_ROW

    def load(self, dtype: torch.dtype, offset: Node, kind: RowKind) -> list[Node]:
        """A row of a table. One that was read before is kept, if `reread` covers the writes since."""
        row, seen = self._rows.get((offset, kind, dtype), ([], len(self._writes)))
        since = [write for write in self._writes[seen:] if kind.table in tables_written([write])]
        simple = all(write.op == "store" and write.attr.length == 1 and write.dtype == dtype for write in since)
        if not row or not simple or (since and (self.reread == "always" or self._is_long(dtype, kind.length))):
            row, since = self.read(dtype, offset, kind), []
        for write in since:
            row = self._patched(row, offset, kind, write)
        self._rows[offset, kind, dtype] = row, len(self._writes)
        return row

    def _patched(self, row: list[Node], offset: Node, kind: RowKind, write: Node) -> list[Node]:
        target, mask, value = write.args
        column = self.add("sub", offset.dtype, target, offset)
        column = self.add("select", offset.dtype, mask, column, self.const(-1, offset.dtype))

        def test(op: str, k: int) -> Node:
            return self.add(op, torch.bool, column, self.const(k, offset.dtype))

        if self.reread == "never":
            return [self.add("select", old.dtype, test("eq", k), value, old) for k, old in enumerate(row)]
        hit = self.add("and", torch.bool, test("ge", 0), test("lt", len(row)))
        with self.branch() as nodes:
            fresh = self.read(value.dtype, offset, kind)
        return self.rarely(hit, nodes, row, fresh)

    def write(self, op: str, offset: Node, mask: Node, values: Sequence[Node], kind: RowKind) -> None:
        idle = mask.equals(False) or (op == "accumulate" and all(value.equals(0) for value in values))
        if not idle:
            self.append(Node(op, values[0].dtype, (offset, mask, *values), kind))

    @contextmanager
    def branch(self, reread: Reread | None = None) -> Iterator[list[Node]]:
        """Collect new nodes in a body of their own, out of sight of later ones.

        A loop's body has a `reread` of its own. It knows no rows, as an earlier pass may have changed them.
        """
        outer = self.nodes, self._known, self._rows, self._writes, self.reread, self.place
        self.nodes, self._known, self._writes = [], dict(self._known), list(self._writes)
        self._rows = {} if reread else dict(self._rows)
        self.reread = reread or self.reread
        yield self.nodes
        self.nodes, self._known, self._rows, self._writes, self.reread, self.place = outer

    def rarely(self, mask: Node, nodes: list[Node], otherwise: Sequence[Node], ends: Sequence[Node]) -> list[Node]:
        """`ends` once `nodes` have run, which they need not where no lane has the `mask`."""
        if mask.equals(False):
            return list(otherwise)
        results = [Result(start, end) for start, end in zip(otherwise, ends, strict=True)]
        return self._columns("rarely", mask, Body(nodes, dict(enumerate(results))))

    def repeat(self, count: Node, index: Node, nodes: list[Node], results: Sequence[Result]) -> list[Node]:
        """What the results come to, after `count` passes through `nodes` or a "break" among them."""
        leaves_at_once = any(node.op == "break" and node.args[0].equals(True) for node in nodes)
        if leaves_at_once or (count.op == "const" and count.attr <= 0):
            return [result.start for result in results]
        return self._columns("repeat", count, Body(nodes, dict(enumerate(results)), index))

    def _columns(self, op: str, argument: Node, body: Body) -> list[Node]:
        node = self.append(Node(op, argument.dtype, (argument,), body=body))
        return [self.add("column", result.start.dtype, node, attr=k) for k, result in body.results.items()]

    def replay(self, nodes: list[Node], new: dict[Node, Node]) -> None:
        """Add these nodes afresh, with the replacements in `new`, which gains each node's counterpart."""

        def now(node: Node) -> Node:
            return new.get(node, node)

        columns: dict[Node, list[Node]] = {}
        for node in nodes:
            args = [now(arg) for arg in node.args]
            self.place = node.place
            if node.op == "column":
                new[node] = columns[node.args[0]][node.attr]
            elif node.op == "load":
                columns[node] = self.read(node.dtype, args[0], node.attr, *args[1:])
            elif node.op in WRITES:
                self.write(node.op, args[0], args[1], args[2:], node.attr)
            elif node.op == "cast":
                new[node] = self.cast(args[0], node.dtype)
            elif node.body is None:
                new[node] = self.add(node.op, node.dtype, *args, attr=node.attr)
            else:
                with self.branch() as inner:
                    self.replay(node.body.nodes, new)
                results = [Result(now(r.start), now(r.end), r.local) for r in node.body.results.values()]
                if node.body.index is None:
                    columns[node] = self.rarely(args[0], inner, [r.start for r in results], [r.end for r in results])
                else:
                    columns[node] = self.repeat(args[0], node.body.index, inner, results)
