"""Emit a `repeat`, in the fastest of three ways that it allows.

together     every lane makes the same number of passes, so the vectors go round as they are
lengthwise   the passes do not depend on each other, so a vector holds 16 passes of one lane
apart        each lane loops by itself, in scalar code
"""

from typing import TYPE_CHECKING

import torch

from rltorch.fuse import accesses, memory, passes
from rltorch.fuse.nodes import Body, Node, needed_by, tables_written
from rltorch.fuse.writer import TYPES, Writer, type_of

if TYPE_CHECKING:
    from rltorch.fuse.flight import Flight, Homes, Parts

PASSES = 16  # that go through a stage at once, or that fill a vector
QUEUE = 1024  # additions that may wait to be made


def emit(flight: "Flight", count: Node, body: Body) -> dict[int, "Parts"]:
    w, homes, counts = flight.w, flight.variables(body), flight.get(count)
    breaks = any(node.op == "break" for node in body.nodes)
    if flight.alone and count.op == "cast" and count.args[0].dtype == torch.bool and not breaks:
        with w.when(flight.any([w.compare("icmp sgt", counts[0], "zeroinitializer")])):
            _pass(flight, f"{TYPES[count.dtype]} 0", body.nodes, body, homes)
        return flight.recall(body, homes)
    if flight.alone or (count.op == "const" and not breaks):
        _together(flight, counts, body, homes)
        return flight.recall(body, homes)
    working = [w.compare("icmp sgt", part, "zeroinitializer") for part in counts]
    with w.when(flight.any(working)):
        if breaks or not passes.is_chosen_constant(count):
            _apart(flight, count, working, body, homes)
        else:
            first = w.broadcast(w.element(counts[0], 0), flight.width)
            differ = flight.any([w.compare("icmp ne", part, first) for part in counts])
            with w.when(w.binary("xor", differ, 1)):
                _together(flight, counts, body, homes)
            with w.when(differ):
                _apart(flight, count, working, body, homes)
    return flight.recall(body, homes)


def is_staged(loop: Node) -> bool:
    """Whether all lanes go through this loop together, and in stages."""
    assert loop.body is not None
    return loop.args[0].op == "const" and len(passes.stages(loop.body, passes.hoisted(loop.body)[1])) > 1


def _together(flight: "Flight", counts: "Parts", body: Body, homes: "Homes") -> None:
    w, (once, each_pass) = flight.w, passes.hoisted(body)
    flight.run(once)
    count = w.element(counts[0], 0)
    zero, one = f"{type_of(count)} 0", f"{type_of(count)} 1"

    *early, last = [each_pass] if flight.width == 1 else passes.stages(body, each_pass)
    if not early:
        with w.loop(zero, count, one) as i:
            _pass(flight, i, last, body, homes)
        return

    # A pass would wait for each of its loads in turn. Several passes can wait for one load at the same time.
    shelf = _Shelf(flight)
    with w.loop(zero, count, f"{type_of(count)} {PASSES}") as start:
        stop = w.smaller(w.binary("add", start, PASSES), count)
        for stage in early:
            later = needed_by(each_pass[each_pass.index(stage[-1]) + 1 :]) | {r.end for r in body.results.values()}
            with w.loop(start, stop, one) as i:
                shelf.turn_to(w.binary("sub", i, start))
                _set_index(flight, body, i)
                flight.run(stage)
                shelf.keep([node for node in stage if node in later])
        with w.loop(start, stop, one) as i:
            shelf.turn_to(w.binary("sub", i, start))
            _pass(flight, i, last, body, homes)


def _pass(flight: "Flight", i: str, nodes: list[Node], body: Body, homes: "Homes") -> None:
    _set_index(flight, body, i)
    before = flight.recall(body, homes)
    flight.values |= {result.local: before[k] for k, result in body.results.items() if result.local}
    flight.run(nodes)
    for k, result in body.results.items():
        flight.assign(homes[k], flight.get(result.end))


def _set_index(flight: "Flight", body: Body, i: str) -> None:
    assert body.index is not None
    flight.values[body.index] = [flight.w.broadcast(i, flight.width)] * flight.unroll


class _Shelf:
    """What one stage of a loop leaves for later ones, for each of `PASSES` passes."""

    def __init__(self, flight: "Flight") -> None:
        self.flight, self.lanes = flight, flight.width * flight.unroll
        self.arrays: dict[Node, str] = {}
        self.places: list[str] = []  # of each vector of the present pass

    def turn_to(self, number: str) -> None:
        w, width = self.flight.w, self.flight.width
        self.places = [w.binary("add", w.binary("mul", number, self.lanes), k) for k in range(0, self.lanes, width)]
        for node, array in self.arrays.items():
            self.flight.values[node] = [memory.pick_up(w, array, place, width, node.dtype) for place in self.places]

    def keep(self, nodes: list[Node]) -> None:
        w = self.flight.w
        for node in nodes:
            self.arrays[node] = w.variable(f"[{PASSES * self.lanes} x {memory.SLOTS[node.dtype]}]", align=64)
            for place, part in zip(self.places, self.flight.get(node), strict=True):
                memory.put(w, self.arrays[node], place, part)


def _apart(flight: "Flight", count: Node, working: "Parts", body: Body, homes: "Homes") -> None:
    """A loop for each working lane in turn."""
    w, width, writes = flight.w, flight.width, bool(tables_written(body.nodes))
    if writes:
        working = flight.only_real(working)
    arrays = {k: memory.set_down(w, flight.get(result.start)) for k, result in body.results.items()}
    used = [count, *(result.start for result in body.results.values()), *passes.captured(body)]
    addition = passes.sole_addition(body) if count.dtype == torch.int32 else None
    queue = addition and _Additions(flight, addition)
    with flight.each_lane(working, used) as (lane, number):
        ends = _lengthwise(lane, count, body, queue) if queue else emit(lane, count, body)
        for k, (value,) in ends.items():
            memory.put(w, arrays[k], number, value)
    if queue:
        queue.drain()
    for k, result in body.results.items():
        parts = flight.pick_up(arrays[k], result.start.dtype)
        if writes:
            first = w.broadcast(w.element(parts[0], 0), width)
            parts = [w.select(*pair, first) for pair in zip(flight.real(), parts, strict=True)]
        flight.assign(homes[k], parts)


def _lengthwise(lane: "Flight", count: Node, body: Body, queue: "_Additions") -> dict[int, "Parts"]:
    """Most lanes are done in one round, so the processor need not guess where each loop ends."""
    assert body.index is not None
    w, homes, (once, each_pass) = lane.w, lane.variables(body), passes.hoisted(body)
    lane.run(once)
    total, strides = w.element(lane.get(count)[0], 0), passes.strides(body.index, each_pass)
    ends = {result.end for result in body.results.values()}
    with w.loop("i32 0", total, f"i32 {PASSES}") as start:
        _set_index(lane, body, start)
        lane.run([node for node in each_pass if node in strides])
        wide = lane.widened(PASSES)
        index = w.binary("add", w.broadcast(start, PASSES), w.assemble([f"i32 {k}" for k in range(PASSES)]))
        wide.values[body.index] = [index]
        for node in each_pass:
            is_run = node.op == "load" and not node.attr.scan and strides.get(node.args[0]) == node.attr.length
            if is_run and accesses.slack(lane, node) >= PASSES * node.attr.length:
                (row,) = accesses.rows(lane, node, lane.get(node.args[0])[0])
                columns = memory.load_run(w, row, node.dtype, node.attr.length, PASSES)
                wide.columns[node] = {k: [column] for k, column in enumerate(columns)}
            elif node is queue.node:
                queue.push(wide, w.smaller(w.binary("sub", total, start), f"i32 {PASSES}"))
            elif node not in ends:
                wide.run([node])
        inside = w.compare("icmp slt", index, w.broadcast(total, PASSES))
        for k, result in body.results.items():
            flags = w.binary("and", wide.get(result.end.args[0])[0], inside)
            before = w.element(lane.recall(body, homes)[k][0], 0)
            lane.assign(homes[k], [w.assemble([_last_flagged(w, flags, start, before)])])
    return lane.recall(body, homes)


def _last_flagged(w: Writer, flags: str, start: str, otherwise: str) -> str:
    """The number of the last pass with a flag, among those from `start`."""
    bits = w.convert("zext", w.convert("bitcast", flags, f"i{PASSES}"), "i32")
    last = w.binary("sub", w.binary("add", start, 31), w.call("i32", "llvm.ctlz.i32", bits, "i1 false"))
    return w.let("i32", f"select {w.let('i1', f'icmp ne {bits}, 0')}, {last}, {otherwise}, !unpredictable !{{}}")


class _Additions:
    """Those of an `accumulate`, queued up so that one long loop makes them for many lanes."""

    def __init__(self, flight: "Flight", node: Node) -> None:
        self.w, self.node, self.table = flight.w, node, flight.tables[node.attr.table]
        self.integer, self.element = TYPES[node.args[0].dtype], TYPES[node.dtype]
        self.offsets = self.w.variable(f"[{QUEUE + 2 * PASSES} x {self.integer}]", align=64)
        self.amounts = self.w.variable(f"[{QUEUE + 2 * PASSES} x {self.element}]", align=64)
        self.length = self.w.variable("i64")
        self.w.store("i64 0", self.length)

    def push(self, wide: "Flight", count: str) -> None:
        """Queue the first `count` of a vector."""
        w, (offset, _, amount) = self.w, self.node.args
        length = w.load("i64", self.length)
        last = accesses.last_offset(wide, self.node)
        memory.put(w, self.offsets, length, memory.clamped(w, wide.get(offset)[0], last))
        memory.put(w, self.amounts, length, wide.get(amount)[0])
        length = w.binary("add", length, w.convert("zext", count, "i64"))
        w.store(length, self.length)
        with w.when(w.let("i1", f"icmp ugt {length}, {QUEUE}"), unlikely=True):
            self.drain()

    def drain(self) -> None:
        """Four at a time. The last four are made up with additions of nothing to the first cell."""
        w, length = self.w, self.w.load("i64", self.length)
        memory.put(w, self.offsets, length, w.broadcast(w.load(self.integer, self.offsets), 4))
        memory.put(w, self.amounts, length, w.splat(4, self.node.dtype, -0.0))
        with w.loop("i64 0", length, "i64 4") as first:
            for k in [w.binary("add", first, k) for k in range(4)]:
                offset = w.load(self.integer, w.offset(self.offsets, self.integer, k))
                amount = w.load(self.element, w.offset(self.amounts, self.element, k))
                cell = w.offset(self.table, self.element, w.convert("zext", offset, "i64"))
                w.store(w.binary(memory.addition(self.node.dtype), w.load(self.element, cell), amount), cell)
        w.store("i64 0", self.length)
