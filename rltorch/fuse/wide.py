"""Long rows. A vector for each column would overflow the registers, so each lane scans its own row in memory.

That serves the two things that are done with a row of action values: taking its maximum, and choosing among the
entries that reach some level. Anything else about a long row takes it column by column, like a short one.

A lone lane has its vectors to itself, and so makes that choice in the same way in a row of five to eight.
"""

from collections.abc import Sequence
from functools import cache, partial

import torch
from torch import Tensor

from rltorch.fuse.graph import Graph
from rltorch.fuse.nodes import FLAGS_A_WORD, Node, RowKind

BYTE = 8


def maximum(g: Graph, nodes: Sequence[Node]) -> Node | None:
    """Of a long row, or of a row that a mask replaces with a constant. None if the nodes are neither."""
    first = nodes[0]
    if first.op == "select" and all(node.op == "select" and node.args[:2] == first.args[:2] for node in nodes):
        inner = maximum(g, [node.args[2] for node in nodes])
        return None if inner is None else g.add("select", first.dtype, *first.args[:2], inner)
    load = g.long_row(nodes)
    if load is None or not g.is_nan_free(load.attr.table):
        return None
    return g.read(load.dtype, load.args[0], load.attr._replace(scan="maximum"))[0]


def flag_words(g: Graph, flags: Sequence[Node]) -> list[Node] | None:
    """Flags that compare a row with one number, as the bits of int32s. None for any others."""
    first = flags[0]
    if first.op not in ("eq", "ge") or not all(f.op == first.op and f.args[1] is first.args[1] for f in flags):
        return None
    row = [flag.args[0] for flag in flags]
    if g.reread == "if hit" and row[0].dtype == torch.float32 and 4 < len(row) <= BYTE:
        return [g.add("flags", torch.int32, first.args[1], *row, attr=first.op)]
    load = g.long_row(row)
    if load is None:
        return None
    key = (load, first.op, first.args[1])
    return g.once(key, partial(g.read, load.dtype, load.args[0], load.attr._replace(scan=first.op), first.args[1]))


def count(g: Graph, words: list[Node]) -> Node:
    total = g.const(0, torch.int32)
    for word in words:
        total = g.add("add", torch.int32, total, g.add("popcount", torch.int32, word))
    return total


def nth(g: Graph, words: list[Node], rank: Node, length: int) -> Node:
    """The position of the set bit that has `rank` others below it. In a long row, by word and then by halving."""

    def op(name: str, *args: Node | int) -> Node:
        nodes = [g.const(arg, torch.int32) if isinstance(arg, int) else arg for arg in args]
        return g.add(name, torch.bool if name == "ge" else torch.int32, *nodes)

    if length <= BYTE:
        offset = op("add", op("mul", words[0], BYTE), rank)
        return g.read(torch.int32, offset, RowKind(g.table(_positions(length)), 1))[0]
    word, position = words[0], g.const(0, torch.int32)
    for k, following in enumerate(words[1:], 1):
        below = op("popcount", word)
        beyond = g.add("and", torch.bool, op("ge", rank, below), op("ge", position, (k - 1) * FLAGS_A_WORD))
        rank = op("select", beyond, op("sub", rank, below), rank)
        position = op("select", beyond, k * FLAGS_A_WORD, position)
        word = op("select", beyond, following, word)
    for half in (16, 8, 4, 2, 1):
        below = op("popcount", op("and", word, 2**half - 1))
        beyond = op("ge", rank, below)
        rank = op("select", beyond, op("sub", rank, below), rank)
        position = op("select", beyond, op("add", position, half), position)
        word = op("select", beyond, op("shr", word, half), word)
    return op("minimum", position, length - 1)  # where no flag is true


@cache
def _positions(length: int) -> Tensor:
    """[2^length, BYTE]: those of each word's set bits, and then the last of all."""
    ones = [[k for k in range(length) if word >> k & 1] for word in range(2**length)]
    return torch.tensor([row + [length - 1] * (BYTE - len(row)) for row in ones], dtype=torch.int32, device="cpu")
