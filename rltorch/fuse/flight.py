"""Emit nodes for the lanes in flight: a few vectors of them, or one lane alone.

Where only some lanes have work, as in a masked store or a loop whose counts differ, the vectors
are set down in memory and those lanes are visited one at a time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import groupby, product
from typing import Any

import torch

from rltorch.fuse import accesses, instructions, memory, passes, repeats
from rltorch.fuse.graph import Graph
from rltorch.fuse.nodes import WRITES, Body, Node
from rltorch.fuse.plan import Plan
from rltorch.fuse.unsupported import Unsupported
from rltorch.fuse.writer import TYPES, Writer, type_of, vector

Parts = list[str]  # a value: one vector for each of the `unroll`
Homes = dict[int, list[str]]  # for each result of a body, a variable for each of its parts
LAG = 10  # nodes
REAL = Node("input", torch.int32)  # negative in the lanes that only fill a block, by repeating its first


@dataclass
class Flight:
    w: Writer
    graph: Graph
    tables: list[str]  # a pointer to each
    plan: Plan
    width: int
    unroll: int
    fetch: Callable[[Node, int], str]  # gets a part of a value that was not computed here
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
        return [self.part(node, k) for k in range(self.unroll)]

    def part(self, node: Node, k: int) -> str:
        if node.op == "const":
            return self.w.splat(self.width, node.dtype, node.attr)
        return self.values[node][k] if node in self.values else self.fetch(node, k)

    def run(self, nodes: list[Node], after: Callable[[Node, int], None] = lambda node, k: None) -> None:
        """`after` is told whenever a vector has got past a node.

        Between effects each vector lags behind the one before, so that they do not all want the same part of the
        processor at once.
        """
        for is_effect, group in groupby(nodes, Node.is_effect):
            stretch, lag = list(group), 0 if is_effect else LAG
            for i, k in sorted(product(range(len(stretch)), range(self.unroll)), key=lambda at: at[0] + lag * at[1]):
                if not is_effect:
                    self._compute(stretch[i], k)
                elif k == 0:
                    self._act(stretch[i])
                after(stretch[i], k)

    def _act(self, node: Node) -> None:
        if node.op in WRITES:
            accesses.write(self, node)
        elif node.body is None:
            self.w.leave(self.any(self.get(node.args[0])))
        else:
            lower = Flight.rarely if node.op == "rarely" else repeats.emit
            self.columns[node] = lower(self, node.args[0], node.body)

    def _compute(self, node: Node, k: int) -> None:
        if node.op == "load":
            columns = accesses.load(self, node, *(self.part(arg, k) for arg in node.args))
            for column, value in enumerate(columns):
                _keep(self.columns.setdefault(node, {}), column, k, value)
        else:
            _keep(self.values, node, k, self._value(node, k))

    def _value(self, node: Node, k: int) -> str:
        w = self.w
        if node.op == "column":
            return self.columns[node.args[0]][node.attr][k]
        if node.op == "call" and self.plan.cuda:
            raise Unsupported(f"{node.attr} of a float64 tensor, on CUDA", node.place)
        args = [self.part(arg, k) for arg in node.args]
        if self.is_avx512 and node.op == "add" and args[1] in w.flags:  # one instruction, under a mask
            return w.select(w.flags[args[1]], w.binary("add", args[0], w.splat(self.width, node.dtype, 1)), args[0])
        return instructions.compute(w, node, self.never_nan, *args)

    def any(self, mask: Parts) -> str:
        w = self.w
        bits = w.convert("bitcast", reduce(lambda x, y: w.binary("or", x, y), mask), f"i{self.width}")
        return w.let("i1", f"icmp ne {bits}, 0")

    def real(self) -> Parts:
        return [self.w.compare("icmp sge", part, "zeroinitializer") for part in self.get(REAL)]

    def only_real(self, mask: Parts) -> Parts:
        """A lane that only fills the block would make the first lane's update once more."""
        return [self.w.binary("and", *pair) for pair in zip(mask, self.real(), strict=True)]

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
            for k, parts in (self._by_vector(mask, body) if self.unroll > 1 else self._ends(body)).items():
                self.assign(homes[k], parts)
        return self.recall(body, homes)

    def _ends(self, body: Body) -> dict[int, Parts]:
        self.run(body.nodes)
        return {k: self.get(result.end) for k, result in body.results.items()}

    def _by_vector(self, mask: Node, body: Body) -> dict[int, Parts]:
        """One copy of the body serves the vectors that need it, in turn."""
        w, width = self.w, self.width
        arrays = {node: memory.set_down(w, self.get(node)) for node in [mask, *passes.captured(body)]}
        ends = {k: memory.set_down(w, self.get(result.start)) for k, result in body.results.items()}
        with w.loop("i64 0", f"i64 {width * self.unroll}", f"i64 {width}") as first:

            def fetch(node: Node, k: int) -> str:
                return memory.pick_up(w, arrays[node], first, width, node.dtype)

            one = replace(self, unroll=1, fetch=fetch, values={}, columns={})
            with w.when(one.any(one.get(mask))):
                for k, (end,) in one._ends(body).items():
                    memory.put(w, ends[k], first, end)
        return {k: self.pick_up(ends[k], result.end.dtype) for k, result in body.results.items()}

    def pick_up(self, array: str, dtype: torch.dtype) -> Parts:
        return [memory.pick_up(self.w, array, k * self.width, self.width, dtype) for k in range(self.unroll)]

    def widened(self, width: int) -> "Flight":
        """A vector in which each element starts out as this lone lane."""

        def fetch(node: Node, k: int) -> str:
            return self.w.broadcast(self.w.element(self.part(node, k), 0), width)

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
            yield replace(self, width=1, unroll=1, fetch=lambda node, k: values[node][k], values={}, columns={}), number


def _keep(values: dict[Any, Parts], key: Any, k: int, part: str) -> None:
    """Parts come in order, so the first begins the value afresh."""
    values[key] = [*values.get(key, [])[:k], part]
