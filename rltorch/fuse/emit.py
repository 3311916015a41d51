"""Turn a graph into one LLVM function that takes blocks of lanes through many steps.

    for block in this worker's blocks:
        copy the block's lanes into slots
        for step in range(steps):
            for phase in phases:
                for each vector of lanes in the block: run the phase
        copy the slots back

A block that is not full repeats its first lane. The repeats compute and store what that lane
does, so they need leaving out only of `accumulate`, and where lanes are visited one at a time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

from rltorch.fuse import memory, passes
from rltorch.fuse.flight import REAL, Flight
from rltorch.fuse.graph import Graph
from rltorch.fuse.memory import ELEMENTS, SLOTS
from rltorch.fuse.nodes import Body, Node, needed_by
from rltorch.fuse.plan import Plan
from rltorch.fuse.writer import Writer, vector

STEPS_UNCHECKED = 32  # how many steps a block takes before it asks again whether it is busy


class Emitter:
    """`source` defines `run(addresses, order, blocks, steps, scratch, workers)`.

    `addresses` points to the lane tensors and then the tables. `order` lists each block's lanes,
    a repeat as `~lane`. Each worker needs `scratch_bytes` of `scratch`. On the CPU a call has one worker.
    """

    def __init__(self, graph: Graph, plan: Plan) -> None:
        self.graph, self.plan, self.w = graph, plan, Writer()
        self.never_nan = passes.never_nan(graph.nodes, graph.is_nan_free)
        self.slots: dict[Node, str | int] = {}
        self.registers: dict[tuple[Node, int], str] = {}  # for a while, a variable in place of a slot's vector
        self.position = "i64 0"
        self.changed = {old: new for old, new in zip(graph.inputs, graph.outputs, strict=True) if old is not new}
        self.phases = [graph.nodes] if plan.one_pass else passes.phases(graph.nodes)

        # Overwriting an input as soon as it is safe frees a register. Under None: at the very end.
        self.overwrite: dict[Node | None, list[Node]] = {}
        needs = {node: needed_by([node]) for node in graph.nodes}
        for old, new in self.changed.items():
            waits = [node for node in graph.nodes if node is new or old in needs[node]]
            early = new in waits and old not in self.changed.values()
            self.overwrite.setdefault(waits[-1] if early else None, []).append(old)

        # Slots hold the inputs, and the values that one phase leaves for a later one.
        uses = [{need for node in phase for need in needs[node]} for phase in self.phases]
        for phase, used in zip(self.phases, uses, strict=True):
            ends = [*phase, None] if phase is self.phases[-1] else phase
            used.update(self.changed[old] for node in ends for old in self.overwrite.get(node, ()))
        wanted = set(self.changed).union(*uses, passes.captured(graph.busy) if graph.busy else ())
        self.inputs = [node for node in graph.inputs if node in wanted]
        carried = [n for k, phase in enumerate(self.phases) for n in phase if any(n in used for used in uses[k + 1 :])]
        for number, node in enumerate([REAL, *self.inputs, *carried]):
            self.slots[node] = self.w.variable(SLOTS[node.dtype]) if plan.block == 1 else number
        self.scratch_bytes = len(self.slots) * plan.slot_bytes if plan.block > 1 else 0
        self.source = self.function()

    def function(self) -> str:
        w, plan = self.w, self.plan
        pointer = "ptr addrspace(1)" if plan.cuda else "ptr"
        count = len(self.graph.inputs)
        addresses = [
            w.convert("inttoptr", w.load("i64", w.offset("ptr %addresses", "i64", k)), pointer)
            for k in range(count + len(self.graph.tables))
        ]
        self.tables = addresses[count:]
        worker = "i64 0"
        if plan.cuda:  # a worker is a thread, or a thread block where lanes must wait for each other
            worker = self.register("ctaid")
            if plan.one_pass:
                worker = w.binary("add", w.binary("mul", worker, self.register("ntid")), self.register("tid"))
        self.scratch = w.offset("ptr %scratch", "i8", w.binary("mul", worker, self.scratch_bytes))
        with w.loop(worker, "i64 %blocks", "i64 %workers") as block:
            order = w.offset("ptr %order", "i32", w.binary("mul", block, plan.block))
            self.copy(order, addresses, inward=True)
            with self.in_registers(), self.steps():
                for phase in self.phases:
                    with self.sweep(plan.width * plan.unroll):
                        self.run(phase)
            self.copy(order, addresses, inward=False)
        kind = "ptx_kernel void" if plan.cuda else "void"
        arguments = "ptr %addresses, ptr %order, i64 %blocks, i64 %steps, ptr noalias %scratch, i64 %workers"
        return w.function(f'define {kind} @run({arguments}) nounwind alignstack(64) "min-legal-vector-width"="512"')

    @contextmanager
    def in_registers(self) -> Iterator[None]:
        """Each step waits for the inputs that lead from one load to the next, so those stay out of memory."""
        self.position = "i64 0"
        chained = passes.chained(self.graph.nodes, self.changed) if self.plan.one_pass else []
        for node, k in product(chained, range(self.plan.unroll)):
            value = self.fetch(node, k)
            self.registers[node, k] = self.w.variable(vector(self.plan.width, SLOTS[node.dtype]), align=64)
            self.save(node, k, value)
        yield
        for node, k in list(self.registers):
            value = self.fetch(node, k)
            del self.registers[node, k]
            self.save(node, k, value)

    @contextmanager
    def steps(self) -> Iterator[None]:
        w, busy = self.w, self.graph.busy
        # The threads of a CUDA block would have to agree on leaving, so they stay.
        if busy is None or (self.plan.cuda and not self.plan.one_pass):
            with w.loop("i64 0", "i64 %steps", "i64 1"):
                yield
            return
        with w.loop("i64 0", "i64 %steps", f"i64 {STEPS_UNCHECKED}") as start:
            w.leave(w.binary("xor", self.any_busy(busy), 1))
            stop = w.smaller(w.binary("add", start, STEPS_UNCHECKED), "i64 %steps")
            with w.loop(start, stop, "i64 1"):
                yield

    def any_busy(self, busy: Body) -> str:
        w, found = self.w, self.w.variable("i1")
        w.store("i1 false", found)
        with self.sweep(self.plan.width * self.plan.unroll):
            flight = self.flight()
            flight.run(busy.nodes)
            w.store(w.binary("or", w.load("i1", found), flight.any(flight.get(busy.results[0].end))), found)
        return w.load("i1", found)

    def flight(self) -> Flight:
        plan = self.plan
        return Flight(self.w, self.graph, self.tables, plan, plan.width, plan.unroll, self.fetch, self.never_nan)

    def register(self, name: str) -> str:
        return self.w.convert("zext", self.w.call("i32", f"llvm.nvvm.read.ptx.sreg.{name}.x"), "i64")

    @contextmanager
    def sweep(self, stride: int) -> Iterator[None]:
        """Take `position` through the block, `stride` lanes at a time."""
        if stride == self.plan.block:
            self.position = "i64 0"
            yield
            return
        start, step = (self.register("tid"), self.register("ntid")) if self.plan.cuda else ("i64 0", f"i64 {stride}")
        with self.w.loop(start, f"i64 {self.plan.block}", step) as self.position:
            yield
        if self.plan.cuda:
            self.w.declarations["declare void @llvm.nvvm.barrier0() convergent"] = None
            self.w.do("call void @llvm.nvvm.barrier0()")

    def slot(self, node: Node, part: int = 0) -> str:
        place = self.slots[node]
        if isinstance(place, str):
            return place
        start = self.w.offset(self.scratch, "i8", place * self.plan.slot_bytes)
        return self.w.offset(
            self.w.offset(start, SLOTS[node.dtype], part * self.plan.width), SLOTS[node.dtype], self.position
        )

    def copy(self, order: str, addresses: list[str], inward: bool) -> None:
        w = self.w
        with self.sweep(1):
            entry = w.load("i32", w.offset(order, "i32", self.position))
            lane = w.convert("zext", w.binary("xor", entry, w.binary("ashr", entry, 31)), "i64")
            w.store(entry, self.slot(REAL))
            for node in self.inputs if inward else self.changed:
                kind = ELEMENTS[node.dtype]
                home = w.offset(addresses[node.attr], kind, lane)
                if inward:
                    w.store(w.convert("zext", w.load(kind, home), SLOTS[node.dtype]), self.slot(node))
                else:
                    w.store(w.convert("trunc", w.load(SLOTS[node.dtype], self.slot(node)), kind), home)

    def run(self, phase: list[Node]) -> None:
        flight = self.flight()

        def after(node: Node, k: int) -> None:
            if node in self.slots:
                self.save(node, k, flight.part(node, k))
            for old in self.overwrite.get(node, ()):
                self.save(old, k, flight.part(self.changed[old], k))

        flight.run(phase, after)
        if phase is self.phases[-1]:
            for old, parts in [(old, flight.get(self.changed[old])) for old in self.overwrite.get(None, ())]:
                for k, part in enumerate(parts):
                    self.save(old, k, part)

    def save(self, node: Node, k: int, value: str) -> None:
        stored = self.w.convert("zext", value, vector(self.plan.width, SLOTS[node.dtype]))
        if (node, k) in self.registers:
            self.w.store(stored, self.registers[node, k])
        else:  # LLVM would turn "keep the old value in some lanes" into a masked store, which is slow on AMD
            self.w.store(stored, self.slot(node, k), volatile=self.plan.width > 1)

    def fetch(self, node: Node, k: int) -> str:
        home = self.registers.get((node, k)) or self.slot(node, k)
        return memory.unpacked(self.w, self.w.load(vector(self.plan.width, SLOTS[node.dtype]), home), node.dtype)
