"""Passes over a finished graph: what is needed, what need not be repeated, and what must wait for what."""

import itertools
import math
from collections.abc import Callable

import torch

from rltorch.fuse.nodes import WRITES, Body, Node, tables_read, tables_written, walk


def pruned(nodes: list[Node], needed: set[Node]) -> list[Node]:
    """The nodes that reach a table or one that is `needed`. That set gains all that they need."""
    kept = []
    columns: dict[Node, set[int]] = {}
    for node in reversed(nodes):
        if node not in needed and node.op != "break" and not tables_written([node]):
            continue
        if node.op == "column":
            columns.setdefault(node.args[0], set()).add(node.attr)
        if node.body is not None:
            _prune_body(node.body, columns.get(node, set()), needed)
        needed.update(node.needs())
        kept.append(node)
    return kept[::-1]


def _prune_body(body: Body, columns: set[int], needed: set[Node]) -> None:
    # A loop's result may be needed only by the next pass, to compute another that is needed.
    inner = list(walk(body.nodes))
    ends = {result.local: result.end for node in inner if node.body for result in node.body.results.values()}
    ends |= {result.local: result.end for result in body.results.values()}
    pending = [body.results[k].end for k in columns] + [node for node in inner if node.op in (*WRITES, "break")]
    pending += [node for node in inner if node.body and tables_written([node])]
    inside, reached = set(inner), set[Node]()
    while pending:
        node = pending.pop()
        if node not in reached:
            reached.add(node)
            pending += node.needs() if node in inside else [ends[node]] if node in ends else []
    body.results = {k: result for k, result in body.results.items() if k in columns or result.local in reached}
    needed.update(result.end for result in body.results.values())
    body.nodes = pruned(body.nodes, needed)


def captured(body: Body) -> list[Node]:
    """The values from outside that a body uses, other than constants."""
    nodes = list(walk(body.nodes))
    inside = {*nodes, *body.locals(), *(local for node in nodes if node.body for local in node.body.locals())}
    used = [need for node in nodes for need in node.needs()] + [result.end for result in body.results.values()]
    return [node for node in dict.fromkeys(used) if node not in inside and node.op != "const"]


def chained(nodes: list[Node], changed: dict[Node, Node]) -> list[Node]:
    """The inputs that come from a load of the step before, and say where this step's first load is."""
    loaded: set[Node] = set()
    for node in nodes:
        if node.op == "load" or not loaded.isdisjoint(node.args):
            loaded.add(node)
    first = next((node for node in nodes if node.op == "load"), None)
    leading = set(first.args) if first else set()
    for node in reversed(nodes):
        if node in leading:
            leading.update(node.args)
    return [old for old, new in changed.items() if old in leading and new in loaded]


def hoisted(body: Body) -> tuple[list[Node], list[Node]]:
    """A loop's nodes in two lists: those that are the same in every pass, and the rest."""
    written, varying = tables_written(body.nodes), set(body.locals())
    for node in body.nodes:
        if node.is_effect() or tables_read([node]) & written or not varying.isdisjoint(node.args):
            varying.add(node)
    return [node for node in body.nodes if node not in varying], [node for node in body.nodes if node in varying]


def stages(body: Body, nodes: list[Node]) -> list[list[Node]]:
    """Cut a loop's nodes after each of the opening loads that no earlier pass can affect."""
    written, carried = tables_written(nodes), {result.local for result in body.results.values()}
    cuts = [0]
    for k, node in enumerate(nodes):
        if node.is_effect() or tables_read([node]) & written or not carried.isdisjoint(node.args):
            break
        if node.op == "column" and all(later.args[:1] != node.args for later in nodes[k + 1 :]):
            cuts.append(k + 1)
    return [nodes[start:stop] for start, stop in itertools.pairwise([*cuts, len(nodes)])]


def sole_addition(body: Body) -> Node | None:
    """The one `accumulate` of a loop in which no pass depends on another. None for any other loop.

    All that such a loop may carry is the number of the last pass in which some flag was true.
    """
    effects, results = [node for node in body.nodes if node.is_effect()], body.results.values()
    if [node.op for node in effects] != ["accumulate"] or tables_read(body.nodes) & tables_written(effects):
        return None
    if effects[0].attr.length > 1 or not effects[0].args[1].equals(True):
        return None
    ends, carried = {result.end for result in results}, {result.local for result in results}
    if not all(
        r.end in body.nodes and r.end.op == "select" and r.end.args[1:] == (body.index, r.local) for r in results
    ):
        return None
    used = {arg for node in body.nodes for arg in (node.args[:2] if node in ends else node.args)}
    return effects[0] if used.isdisjoint(ends | carried) else None


def strides(index: Node, each_pass: list[Node]) -> dict[Node, int]:
    """The integers that grow by a fixed amount from one pass of a loop to the next."""
    found, varying = {index: 1}, set(each_pass)
    for node in each_pass:
        if not all(arg in found or (arg not in varying and arg.op != "local") for arg in node.args):
            continue
        if node.op == "add":
            found[node] = sum(found.get(arg, 0) for arg in node.args)
        elif node.op == "mul" and node.args[1].op == "const":
            found[node] = found[node.args[0]] * node.args[1].attr
    return found


def is_chosen_constant(node: Node) -> bool:
    """Whether masks alone choose this among constants, so that most lanes are likely to agree on it."""
    if node.op == "const" or node.dtype == torch.bool:
        return True
    return node.op in ("select", "mul", "cast") and all(map(is_chosen_constant, node.args))


def never_nan(nodes: list[Node], is_nan_free: Callable[[int], bool]) -> set[Node]:
    """The floats that cannot be NaN: what the tables that are free of it hold, and choices and means among those."""
    every = list(walk(nodes))
    found = {x for node in every if node.op == "store" and is_nan_free(node.attr.table) for x in node.args[2:]}
    found |= {x for node in every for x in node.args if x.op == "const" and x.attr == x.attr}
    for node in every:
        floats = [x for x in node.args if x.dtype.is_floating_point]
        scaling = node.op == "mul" and any(x.op == "const" and 0 < abs(x.attr) < math.inf for x in floats)
        if node.op == "column":
            source = node.args[0]
            safe = source.op == "load" and is_nan_free(source.attr.table)
            if source.op == "rarely" and source.body:
                result = source.body.results[node.attr]
                safe = result.start in found and result.end in found
        else:
            safe = (scaling or node.op in ("select", "maximum", "minimum", "add", "cast")) and found.issuperset(floats)
        if safe:
            found.add(node)
    return found


def phases(nodes: list[Node]) -> list[list[Node]]:
    """Cut the step wherever a lane could see what another lane does to a table.

    Eager PyTorch finishes each operation on all lanes before it starts the next. Finishing
    each phase on all lanes gives the same result.
    """
    cut: list[list[Node]] = [[]]
    touched: set[int] = set()
    written: set[int] = set()
    for node in nodes:
        reads, writes = tables_read([node]), tables_written([node])
        if reads & written or writes & touched:
            cut.append([])
            touched, written = set(), set()
        cut[-1].append(node)
        touched |= reads | writes
        written |= writes
    return cut
