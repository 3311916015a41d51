"""Emit nodes for the lanes in flight: a few vectors of them, or one lane alone.

Where only some lanes have work, as in a masked store or a loop whose counts differ, the vectors
are set down in memory and those lanes are visited one at a time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce

import torch

from rltorch.fuse import instructions, memory, passes
from rltorch.fuse.graph import Graph
from rltorch.fuse.nodes import WRITES, Body, Node, tables_written
from rltorch.fuse.unsupported import Unsupported
from rltorch.fuse.writer import TYPES, Writer, type_of, vector

Parts = list[str]  # a value: one vector for each of the `unroll`
REAL = Node("input", torch.int32)  # negative in the lanes that only fill a block, by repeating its first


@dataclass
class Flight:
    w: Writer
    graph: Graph
    tables: list[str]  # a pointer to each
    width: int
    unroll: int
    cuda: bool
    fetch: Callable[[Node], Parts]  # gets a value that was not computed here
    never_nan: set[Node]
    values: dict[Node, Parts] = field(default_factory=dict)
    columns: dict[Node, dict[int, Parts]] = field(default_factory=dict)

    @property
    def alone(self) -> bool:
        return self.width * self.unroll == 1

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
            lower = self.rarely if node.op == "rarely" else self.repeat
            self.columns[node] = lower(node.args[0], node.body)
        elif node.op == "call" and self.cuda:
            raise Unsupported(f"{node.attr} of a float64 tensor, on CUDA", node.place)
        else:
            parts = zip(*map(self.get, node.args), strict=True)
            self.values[node] = [instructions.compute(self.w, node, self.never_nan, *args) for args in parts]

    def any(self, mask: Parts) -> str:
        w = self.w
        bits = w.convert("bitcast", reduce(lambda x, y: w.binary("or", x, y), mask), f"i{self.width}")
        return w.let("i1", f"icmp ne {bits}, 0")

    def real(self) -> Parts:
        return [self.w.compare("icmp sge", part, "zeroinitializer") for part in self.get(REAL)]

    def rows(self, node: Node, offsets: str) -> list[str]:
        last = self.graph.tables[node.attr.table].nbytes // node.dtype.itemsize - node.attr.length
        return memory.pointers(self.w, self.tables[node.attr.table], memory.ELEMENTS[node.dtype], offsets, last)

    def load(self, node: Node) -> dict[int, Parts]:
        element, length = memory.ELEMENTS[node.dtype], node.attr.length
        if node.attr.scan:
            scans = [
                memory.scan_rows(self.w, self.rows(node, offsets), node.attr, *level)
                for offsets, *level in zip(*map(self.get, node.args), strict=True)
            ]
            return {k: [scan[k] for scan in scans] for k in range(node.attr.columns())}
        parts = [memory.load_rows(self.w, self.rows(node, x), element, length) for x in self.get(node.args[0])]
        return {k: [memory.unpacked(self.w, part[k], node.dtype) for part in parts] for k in range(length)}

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
            with w.when(some_idle), self.each_lane(lanes, [offset, *values]) as (lane, _):
                lane.write_all(node)

    def write_all(self, node: Node) -> None:
        w, element, add = self.w, memory.ELEMENTS[node.dtype], ""
        columns = [self.get(value) for value in node.args[2:]]
        if node.op == "accumulate":
            real, nothing = self.real(), w.splat(self.width, node.dtype, -0.0)
            columns = [[w.select(*pair, nothing) for pair in zip(real, parts, strict=True)] for parts in columns]
            add = ("atomicrmw " if self.cuda else "") + ("fadd" if node.dtype.is_floating_point else "add")
        for offsets, *values in zip(self.get(node.args[0]), *columns, strict=True):
            packed = [w.convert("zext", value, vector(self.width, element)) for value in values]
            memory.store_rows(w, self.rows(node, offsets), element, packed, add)

    def variables(self, body: Body) -> dict[int, list[str]]:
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

    def recall(self, body: Body, homes: dict[int, list[str]]) -> dict[int, Parts]:
        kinds = {k: vector(self.width, TYPES[result.start.dtype]) for k, result in body.results.items()}
        return {k: [self.w.load(kinds[k], home) for home in homes[k]] for k in homes}

    def rarely(self, mask: Node, body: Body) -> dict[int, Parts]:
        homes = self.variables(body)
        with self.w.when(self.any(self.get(mask)), unlikely=True):
            self.run(body.nodes)
            for k, result in body.results.items():
                self.assign(homes[k], self.get(result.end))
        return self.recall(body, homes)

    def repeat(self, count: Node, body: Body) -> dict[int, Parts]:
        w, homes, counts = self.w, self.variables(body), self.get(count)
        breaks = any(node.op == "break" for node in body.nodes)
        if self.alone or (count.op == "const" and not breaks):
            self.loop_together(counts, body, homes)
            return self.recall(body, homes)
        working = [w.compare("icmp sgt", part, "zeroinitializer") for part in counts]
        with w.when(self.any(working)):
            if breaks or not passes.is_chosen_constant(count):
                self.loop_apart(count, working, body, homes)
            else:
                first = w.broadcast(w.element(counts[0], 0), self.width)
                differ = self.any([w.compare("icmp ne", part, first) for part in counts])
                with w.when(w.binary("xor", differ, 1)):
                    self.loop_together(counts, body, homes)
                with w.when(differ):
                    self.loop_apart(count, working, body, homes)
        return self.recall(body, homes)

    def loop_together(self, counts: Parts, body: Body, homes: dict[int, list[str]]) -> None:
        """A loop in which every lane makes the same number of passes."""
        w, (once, each_pass) = self.w, passes.hoisted(body)
        self.run(once)
        count = w.element(counts[0], 0)
        with w.loop(f"{type_of(count)} 0", count, f"{type_of(count)} 1") as i:
            assert body.index is not None
            self.values[body.index] = [w.broadcast(i, self.width)] * self.unroll
            before = self.recall(body, homes)
            self.values |= {result.local: before[k] for k, result in body.results.items() if result.local}
            self.run(each_pass)
            for k, result in body.results.items():
                self.assign(homes[k], self.get(result.end))

    def loop_apart(self, count: Node, working: Parts, body: Body, homes: dict[int, list[str]]) -> None:
        """A loop for each working lane in turn."""
        w, writes = self.w, bool(tables_written(body.nodes))
        if writes:  # a lane that only fills the block would update the first lane's tables once more
            working = [w.binary("and", *pair) for pair in zip(working, self.real(), strict=True)]
        arrays = {k: memory.set_down(w, self.get(result.start)) for k, result in body.results.items()}
        used = [count, *(result.start for result in body.results.values()), *passes.captured(body)]
        with self.each_lane(working, used) as (lane, number):
            for k, (value,) in lane.repeat(count, body).items():
                memory.put(w, arrays[k], number, value)
        for k, result in body.results.items():
            dtype = result.start.dtype
            parts = [memory.pick_up(w, arrays[k], part * self.width, self.width, dtype) for part in range(self.unroll)]
            if writes:
                first = w.broadcast(w.element(parts[0], 0), self.width)
                parts = [w.select(*pair, first) for pair in zip(self.real(), parts, strict=True)]
            self.assign(homes[k], parts)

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
