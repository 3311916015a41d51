"""Record a step as a graph, and make sure that the graph is all there is to it.

The step runs twice, on example batches of different sizes. If it keeps no state of its own
and draws no random numbers, the graphs are the same.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltorch.fuse import passes
from rltorch.fuse.bindings import Bindings
from rltorch.fuse.graph import Graph, Reread
from rltorch.fuse.nodes import Body, Node, Result, tables_written, walk
from rltorch.fuse.python_state import PythonState
from rltorch.fuse.tracer import Tracer
from rltorch.fuse.trees import tree_flatten, tree_leaves, tree_unflatten
from rltorch.fuse.unsupported import Unsupported

Step = Callable[[Any], Any]
Busy = Callable[[Any], Tensor]
BATCHES = (7, 11)  # any two sizes above 1 would do


def trace(
    step: Step, lanes: Any, nan_free: Sequence[Tensor] = (), reread: Reread = "always", busy: Busy | None = None
) -> Graph:
    """If this raises, the step's Python state is as it was, so that it can still run eagerly."""
    device = tree_leaves(lanes)[0].device
    first, second = (Bindings(Graph(nan_free, reread, device.type == "cpu"), size, device) for size in BATCHES)
    untouched = PythonState(step)
    try:
        _record(Tracer(first, rehearse=False), step, lanes, busy)
        _check_memory(first, tree_leaves(lanes))
        warm = PythonState(step)  # a first call may fill caches
        second.expired = first.expired
        _record(Tracer(second, rehearse=True), step, lanes, busy)
        _check_same(first.graph, second.graph)
        warm.check_unchanged()
    except BaseException:
        untouched.restore()
        raise
    return first.graph


def _record(tracer: Tracer, step: Step, lanes: Any, busy: Busy | None) -> None:
    graph, bindings = tracer.graph, tracer.bindings
    leaves, form = tree_flatten(lanes)
    graph.inputs = [Node("input", leaf.dtype, attr=position) for position, leaf in enumerate(leaves)]
    with bindings.scope():
        examples = tree_unflatten([bindings.example(np.array([node]), node.dtype) for node in graph.inputs], form)
        if busy is not None:
            with graph.branch() as nodes, bindings.scope():
                answer = graph.cast(bindings.scalar(tracer.call(busy, examples)), torch.bool)
            if tables_written(nodes):
                raise Unsupported("a write inside `busy`")
            graph.busy = Body(passes.pruned(nodes, {answer}), {0: Result(answer, answer)})
        for before, after in zip(graph.inputs, tree_leaves(tracer.call(step, examples)), strict=True):
            if (after.dtype, after.shape) != (before.dtype, (bindings.lanes,)):
                raise Unsupported(f"a step that changes the shape or dtype of a lane's {before.dtype}")
            graph.outputs.append(bindings.scalar(after))
    graph.nodes = passes.pruned(graph.nodes, set(graph.outputs))


def _check_memory(bindings: Bindings, leaves: list[Tensor]) -> None:
    """What the step changes, it must reach in one way only: a table by an index, a lane as its argument."""
    graph = bindings.graph
    changed = [leaf for leaf, old, new in zip(leaves, graph.inputs, graph.outputs, strict=True) if old is not new]
    spans = [_span(tensor) for tensor in changed + graph.written()]

    def overlaps(tensor: Tensor) -> int:
        start, stop = _span(tensor)
        return sum(start < other_stop and other_start < stop for other_start, other_stop in spans)

    for tensor, place in bindings.constants:
        if overlaps(tensor):
            raise Unsupported("a read of a table that the step writes, other than by the batch's own indices", place)
    written = tables_written(graph.nodes)
    accesses = {node.attr.table: node for node in walk(graph.nodes) if node.op in ("load", "store", "accumulate")}
    for number, node in accesses.items():
        if overlaps(graph.tables[number]) > (number in written):
            raise Unsupported("an indexed view of part of a tensor that the step writes", node.place)


def _span(tensor: Tensor) -> tuple[int, int]:
    """The addresses between which a tensor lies."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.itemsize * (tensor.numel() > 0)


def _check_same(first: Graph, second: Graph) -> None:
    reason = "a step that changes from call to call, or with the size of the batch"
    for (one, place), (other, other_place) in zip_longest(_listing(first), _listing(second), fillvalue=(None, "")):
        if one != other:
            raise Unsupported(reason, other_place or place)
    written = tables_written(first.nodes)
    for node in walk(first.nodes):
        if node.op in ("load", "store", "accumulate"):
            one, other = first.tables[node.attr.table], second.tables[node.attr.table]
            if one.data_ptr() != other.data_ptr() and (node.attr.table in written or not _same_bits(one, other)):
                raise Unsupported("a table that is replaced from call to call", node.place)


def _same_bits(one: Tensor, other: Tensor) -> bool:
    return torch.equal(one.flatten().view(torch.uint8), other.flatten().view(torch.uint8))


def _listing(graph: Graph) -> list[tuple[Any, str]]:
    """Each node in a form that can be compared with another graph's, and its place."""
    numbers: dict[Node, int] = {}

    def name(node: Node) -> Any:
        return (node.op, repr(node.attr)) if node.op in ("const", "input") else numbers.setdefault(node, len(numbers))

    lines = [((name(n), n.op, n.dtype, n.attr, *map(name, n.needs())), n.place) for n in walk(graph.nodes)]
    return [*lines, *((name(node), node.place) for node in graph.outputs)]
