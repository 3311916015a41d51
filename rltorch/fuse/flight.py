"""Emit nodes for the lanes in flight: a few vectors of them, or one lane alone.

Where only some lanes have work, as in a masked store or a loop whose counts differ, the vectors
are set down in memory and those lanes are visited one at a time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce

import torch

from rltorch.fuse import instructions, memory, pages, repeats
from rltorch.fuse.graph import Graph
from rltorch.fuse.nodes import WRITES, Body, Node, tables_written
from rltorch.fuse.plan import Plan
from rltorch.fuse.unsupported import Unsupported
from rltorch.fuse.writer import TYPES, Writer, type_of, vector

Parts = list[str]  # a value: one vector for each of the `unroll`
Homes = dict[int, list[str]]  # for each result of a body, a variable for each of its parts
REAL = Node("input", torch.int32)  # negative in the lanes that only fill a block, by repeating its first


@dataclass
class Flight:
    w: Writer
    graph: Graph
    tables: list[str]  # a pointer to each
    plan: Plan
    width: int
    unroll: int
    fetch: Callable[[Node], Parts]  # gets a value that was not computed here
    never_nan: set[Node]
    values: dict[Node, Parts] = field(default_factory=dict)
    columns: dict[Node, dict[int, Parts]] = field(default_factory=dict)

    @property
    def alone(self) -> bool:
        return self.width * self.unroll == 1

    @property
    def is_avx512(self) -> bool:
        return self.plan.avx512 and self.width == 16

    def get(self, node: Node) -> Parts:
        if node.op == "const":
            return [self.w.splat(self.width, node.dtype, node.attr)] * self.unroll
        return self.values[node] if node in self.values else self.fetch(node)

    def run(self, nodes: list[Node]) -> None:
        for node in nodes:
            self.emit(node)

    def emit(self, node: Node) -> None:
        if node.op == "column":
            self.values[node] = self.columns[node.args[0]][node.attr]
        elif node.op == "load":
            self.columns[node] = self.load(node)
        elif node.op in WRITES:
            self.write(node)
        elif node.op == "break":
            self.w.leave(self.any(self.get(node.args[0])))
        elif node.body is not None:
            lower = Flight.rarely if node.op == "rarely" else repeats.emit
            self.columns[node] = lower(self, node.args[0], node.body)
        elif node.op == "call" and self.plan.cuda:
            raise Unsupported(f"{node.attr} of a float64 tensor, on CUDA", node.place)
        elif self.is_avx512 and (flags := _counted(node)):
            one = self.w.splat(self.width, node.dtype, 1)
            pairs = zip(self.get(flags), self.get(node.args[0]), strict=True)
            self.values[node] = [self.w.select(flag, self.w.binary("add", x, one), x) for flag, x in pairs]
        else:
            parts = zip(*map(self.get, node.args), strict=True)
            self.values[node] = [instructions.compute(self.w, node, self.never_nan, *args) for args in parts]

    def any(self, mask: Parts) -> str:
        w = self.w
        bits = w.convert("bitcast", reduce(lambda x, y: w.binary("or", x, y), mask), f"i{self.width}")
        return w.let("i1", f"icmp ne {bits}, 0")

    def real(self) -> Parts:
        return [self.w.compare("icmp sge", part, "zeroinitializer") for part in self.get(REAL)]

    def only_real(self, mask: Parts) -> Parts:
        """A lane that only fills the block would make the first lane's update once more."""
        return [self.w.binary("and", *pair) for pair in zip(mask, self.real(), strict=True)]

    def rows(self, node: Node, offsets: str) -> list[str]:
        table = self.tables[node.attr.table]
        return memory.pointers(self.w, table, memory.ELEMENTS[node.dtype], offsets, self.last_offset(node))

    def last_offset(self, node: Node) -> int:
        return int(self.graph.tables[node.attr.table].nbytes // node.dtype.itemsize - node.attr.length)

    def slack(self, load: Node) -> int:
        """How many elements past the end of its table a load may reach."""
        return pages.slack_bytes(self.graph.tables[load.attr.table]) // load.dtype.itemsize

    def load(self, node: Node) -> dict[int, Parts]:
        element, length = memory.ELEMENTS[node.dtype], node.attr.length
        if node.attr.scan:
            scans = [
                memory.scan_rows(self.w, self.rows(node, offsets), node.attr, *level)
                for offsets, *level in zip(*map(self.get, node.args), strict=True)
            ]
            return {k: [scan[k] for scan in scans] for k in range(node.attr.columns())}
        offsets = self.get(node.args[0])
        if self.is_small(node):
            return {k: [self.look_up(node, x, k) for x in offsets] for k in range(length)}
        parts = [memory.load_rows(self.w, self.rows(node, x), element, length, self.slack(node)) for x in offsets]
        return {k: [memory.unpacked(self.w, part[k], node.dtype) for part in parts] for k in range(length)}

    def is_small(self, load: Node) -> bool:
        """Whether its table is best taken into registers whole."""
        number, words = load.attr.table, self.graph.tables[load.attr.table].nbytes // 4
        fits = load.dtype.itemsize == 4 and words * load.attr.length <= memory.SMALL_TABLE
        return fits and self.is_avx512 and number not in tables_written(self.graph.nodes)

    def look_up(self, load: Node, offsets: str, column: int) -> str:
        w, number = self.w, load.attr.table
        start, words = w.offset(self.tables[number], "i32", column), self.graph.tables[number].nbytes // 4 - column
        found = memory.look_up(w, start, words, w.convert("trunc", offsets, vector(16, "i32")))
        return w.convert("bitcast", found, vector(16, TYPES[load.dtype]))

    def write(self, node: Node) -> None:
        offset, mask, *values = node.args
        if mask.equals(True):
            self.write_all(node)
            return
        w, lanes = self.w, self.get(mask)
        some_idle = self.any([w.binary("xor", part, w.splat(self.width, torch.bool, True)) for part in lanes])
        with w.when(w.binary("xor", some_idle, 1)):
            self.write_all(node)
        if not self.alone:
            with w.when(some_idle), self.each_lane(self.only_real(lanes), [offset, *values]) as (lane, _):
                lane.write_all(node)

    def write_all(self, node: Node) -> None:
        w, element, add = self.w, memory.ELEMENTS[node.dtype], ""
        columns = [self.get(value) for value in node.args[2:]]
        if node.op == "accumulate":
            real, nothing = self.real(), w.splat(self.width, node.dtype, -0.0)
            columns = [[w.select(*pair, nothing) for pair in zip(real, parts, strict=True)] for parts in columns]
            add = ("atomicrmw " if self.plan.cuda and not self.plan.one_pass else "") + memory.addition(node.dtype)
        for offsets, *values in zip(self.get(node.args[0]), *columns, strict=True):
            packed = [w.convert("zext", value, vector(self.width, element)) for value in values]
            memory.store_rows(w, self.rows(node, offsets), element, packed, add)

    def variables(self, body: Body) -> Homes:
        """A variable for each part of each result, which holds its starting value."""
        homes = {}
        for k, result in body.results.items():
            parts = self.get(result.start)
            homes[k] = [self.w.variable(type_of(part), align=64) for part in parts]
            self.assign(homes[k], parts)
        return homes

    def assign(self, homes: list[str], parts: Parts) -> None:
        for home, part in zip(homes, parts, strict=True):
            self.w.store(part, home)

    def recall(self, body: Body, homes: Homes) -> dict[int, Parts]:
        kinds = {k: vector(self.width, TYPES[result.start.dtype]) for k, result in body.results.items()}
        return {k: [self.w.load(kinds[k], home) for home in homes[k]] for k in homes}

    def rarely(self, mask: Node, body: Body) -> dict[int, Parts]:
        homes = self.variables(body)
        with self.w.when(self.any(self.get(mask)), unlikely=True):
            self.run(body.nodes)
            for k, result in body.results.items():
                self.assign(homes[k], self.get(result.end))
        return self.recall(body, homes)

    def widened(self, width: int) -> "Flight":
        """A vector in which each element starts out as this lone lane."""

        def fetch(node: Node) -> Parts:
            return [self.w.broadcast(self.w.element(self.get(node)[0], 0), width)]

        return replace(self, width=width, fetch=fetch, values={}, columns={})

    @contextmanager
    def each_lane(self, mask: Parts, used: list[Node]) -> Iterator[tuple["Flight", str]]:
        """Visit the lanes of a mask in order. Gives a flight of one lane, which knows the `used`, and its number."""
        w = self.w
        arrays = {node: memory.set_down(w, self.get(node)) for node in dict.fromkeys(used) if node.op != "const"}
        bits = "i64 0"
        for part, lanes in enumerate(mask):
            word = w.convert("zext", w.convert("bitcast", lanes, f"i{self.width}"), "i64")
            bits = w.binary("or", bits, w.binary("shl", word, part * self.width))
        with w.set_bits(bits) as number:
            values = {node: [memory.pick_up(w, array, number, 1, node.dtype)] for node, array in arrays.items()}
            values[REAL] = [w.splat(1, torch.int32, 0)]
            yield replace(self, width=1, unroll=1, fetch=values.__getitem__, values=values, columns={}), number


def _counted(node: Node) -> Node | None:
    """The flag that this node adds to an integer, which is one instruction under a mask."""
    if node.op != "add" or node.dtype.is_floating_point or node.args[1].op != "cast":
        return None
    (source,) = node.args[1].args
    return source if source.dtype == torch.bool else None
