"""The scalar operations of which a graph is made."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

WRITES = ("store", "accumulate")
FLAGS_A_WORD = 32


class RowKind(NamedTuple):
    table: int  # its number in the graph
    length: int
    scan: str = ""  # a load may give just the row's "maximum", or which entries are "eq" or "ge" to its second argument

    def columns(self) -> int:
        return {"": self.length, "maximum": 1}.get(self.scan, -(-self.length // FLAGS_A_WORD))


@dataclass(eq=False)
class Node:
    """One operation. Most are plain arithmetic on `args`; these are not:

    input              attr: the position of a lane tensor
    const              attr: the value
    call               attr: the name of a function in the C library
    flags              args: level, *row             attr: "eq" or "ge". A lone lane's comparisons, as bits
    local              the index of a loop, or a value that it carries
    load               args: offset                  attr: a RowKind
    store, accumulate  args: offset, mask, *values   attr: a RowKind
    rarely             args: mask                    body
    repeat             args: count                   body
    break              args: whether to leave the loop
    column             args: a load, rarely or repeat  attr: which of its values
    """

    op: str
    dtype: torch.dtype
    args: tuple["Node", ...] = ()
    attr: Any = None
    body: "Body | None" = None
    place: str = ""  # the file and line that asked for it

    def within(self) -> list["Node"]:
        """This node and all that its body holds."""
        return [self] if self.body is None else [self, *walk(self.body.nodes)]

    def narrow(self) -> "Node":
        """The int32 that this int64 was widened from, if any. PyTorch wants int64 indices, and vectors do not."""
        widened = self.op == "cast" and (self.args[0].dtype, self.dtype) == (torch.int32, torch.int64)
        return self.args[0] if widened else self

    def needs(self) -> list["Node"]:
        results = () if self.body is None else self.body.results.values()
        return [*self.args, *(node for result in results for node in (result.start, result.end))]

    def is_effect(self) -> bool:
        """Whether it writes or branches, and so must keep its place."""
        return self.op in (*WRITES, "break") or self.body is not None

    def equals(self, value: float) -> bool:
        return self.op == "const" and self.attr == value


class Result(NamedTuple):
    """A value that comes out of a body."""

    start: Node  # what it is if the body does not run
    end: Node  # what it is after the body
    local: Node | None = None  # in a loop, what it is before this pass


@dataclass
class Body:
    nodes: list[Node]
    results: dict[int, Result] = field(default_factory=dict)  # by column
    index: Node | None = None  # of a loop

    def locals(self) -> list[Node]:
        return [node for node in (self.index, *(result.local for result in self.results.values())) if node]


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """These nodes, and those in their bodies."""
    for node in nodes:
        yield from node.within()


def needed_by(nodes: Iterable[Node]) -> set[Node]:
    return {need for node in walk(nodes) for need in node.needs()}


def tables_read(nodes: Iterable[Node]) -> set[int]:
    return {node.attr.table for node in walk(nodes) if node.op == "load"}


def tables_written(nodes: Iterable[Node]) -> set[int]:
    return {node.attr.table for node in walk(nodes) if node.op in WRITES}
