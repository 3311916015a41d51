"""Tracing `rarely` and `repeat`, whose functions become the bodies of nodes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from rltorch.fuse import passes, primitives
from rltorch.fuse.bindings import Bindings
from rltorch.fuse.graph import Graph
from rltorch.fuse.nodes import WRITES, Node, Result, tables_written, walk
from rltorch.fuse.trees import tree_flatten, tree_leaves, tree_map, tree_unflatten
from rltorch.fuse.unsupported import Unsupported

if TYPE_CHECKING:
    from rltorch.fuse.tracer import Tracer


def rarely(tracer: "Tracer", mask: Tensor, compute: Callable[[], Any], otherwise: Any) -> Any:
    g, bindings = tracer.graph, tracer.bindings
    condition = bindings.scalar(mask)
    with g.branch() as nodes, bindings.scope():
        chosen = tracer.call_body(lambda: tree_map(partial(primitives.select, mask), compute(), otherwise))
        ends = _nodes(bindings, chosen)
    if tables_written(nodes):
        raise Unsupported("a write inside rarely()")
    starts = [
        g.cast(node, new.dtype)
        for old, new in zip(tree_leaves(otherwise), tree_leaves(chosen), strict=True)
        for node in np.broadcast_to(bindings.lane(old), (1, *new.shape[1:])).flat
    ]
    return _like(bindings, chosen, iter(g.rarely(condition, nodes, starts, ends)))


def repeat(
    tracer: "Tracer", count: Tensor, body: Callable[..., Any], carry: Any, until: Callable[[Any], Tensor] | None
) -> Any:
    g, bindings = tracer.graph, tracer.bindings
    times = bindings.scalar(count)
    if count.dtype not in (torch.int32, torch.int64):
        raise Unsupported(f"a loop whose count is {count.dtype}")
    starts = _nodes(bindings, carry)
    index, carried = Node("local", count.dtype), [Node("local", start.dtype) for start in starts]
    all_active = times.op == "const" and until is None
    active = g.const(True, torch.bool) if all_active else Node("local", torch.bool)

    # Lanes that loop together are vectors, which dread loads. A lane that loops alone does not.
    together = until is None and passes.is_chosen_constant(times) and g.reread == "never"
    with g.branch("never" if together else "always") as nodes, bindings.scope():
        inner = _like(bindings, carry, iter(carried))
        arguments = [bindings.example(np.array([node]), node.dtype) for node in (index, active)]
        with bindings.scope():  # of their own, so that they cannot change their arguments in place
            if until is not None:
                g.add("break", torch.bool, g.cast(bindings.scalar(tracer.call_body(until, inner)), torch.bool))
                if tables_written(nodes):
                    raise Unsupported("a write inside a loop's `until`")
            after = tracer.call_body(body, *arguments, inner)
            if _form(after) != _form(inner):
                raise Unsupported("a loop that changes the form, a shape or a dtype of what it carries")
            ends = _nodes(bindings, after)

    results = [Result(*parts) for parts in zip(starts, ends, carried, strict=True)]
    if not all_active:
        _check_masks(g, nodes, active)
    return _like(bindings, carry, iter(_loop(g, times, index, active, nodes, results)))


def _check_masks(g: Graph, nodes: list[Node], active: Node) -> None:
    """Eager PyTorch runs the body in lanes that have finished too, and a fused loop does not."""
    with g.branch() as idle:
        g.replay(nodes, {active: g.const(False, torch.bool)})
    for node in walk(idle):
        if node.op in WRITES:
            raise Unsupported("a write inside a loop that is not masked by the loop's `active`", node.place)


def _loop(g: Graph, count: Node, index: Node, active: Node, nodes: list[Node], results: list[Result]) -> list[Node]:
    """Add the loop as its active lanes see it. What it never changes, it need not carry."""
    new = {active: g.const(True, torch.bool)}
    new |= {result.end: result.start for result in results if result.end is result.local}
    with g.branch() as final:
        g.replay(nodes, new)
    changing = [r._replace(end=new.get(r.end, r.end)) for r in results if r.end is not r.local]
    columns = iter(g.repeat(count, index, final, changing))
    return [result.start if result.end is result.local else next(columns) for result in results]


def _nodes(bindings: Bindings, tree: Any) -> list[Node]:
    return [node for leaf in tree_flatten(tree)[0] if isinstance(leaf, Tensor) for node in bindings.lane(leaf).flat]


def _like(bindings: Bindings, tree: Any, nodes: Iterator[Node]) -> Any:
    """A tree of the same form, whose tensors stand for these nodes."""

    def stand_in(leaf: Tensor) -> Tensor:
        shape = leaf.shape[1:]
        return bindings.example(np.array([next(nodes) for _ in range(shape.numel())]).reshape(1, *shape), leaf.dtype)

    leaves, form = tree_flatten(tree)
    return tree_unflatten([stand_in(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves], form)


def _form(tree: Any) -> Any:
    leaves, form = tree_flatten(tree)
    return form, [(leaf.dtype, leaf.shape[1:]) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
