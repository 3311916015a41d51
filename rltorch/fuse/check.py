"""A test of a kernel against eager PyTorch, for hardware on which the project's own tests may never have run."""

import torch
from torch import Tensor

from rltorch.fuse.graph import Graph
from rltorch.fuse.native import NativeLoop
from rltorch.fuse.nodes import WRITES, Node, walk
from rltorch.fuse.trace import Step
from rltorch.fuse.trees import tree_flatten, tree_leaves, tree_unflatten
from rltorch.fuse.unsupported import Unsupported

MOST_GROUPS = 256
MOST_BYTES = 2**24  # of tables, unless one group alone has more
SLACK = 1e-4


def check_against_eager(loop: NativeLoop, step: Step, steps: int = 8) -> None:
    """Raise `Unsupported` unless the first groups' steps match eager ones. The lanes and tables stay as they are.

    Each step starts from where the eager one before it ended, so that differences in rounding cannot grow.
    """
    leaves, form = tree_flatten(loop.lanes)
    groups = len(leaves[0]) // loop.group
    group_bytes = sum(table.nbytes for table in loop.graph.written()) // groups
    count = max(1, min(groups, MOST_GROUPS, MOST_BYTES // max(1, group_bytes)))
    tensors = [t if len(t) % groups else t[: len(t) // groups * count] for t in leaves + loop.graph.written()]
    lanes = tensors[: len(leaves)]
    forwards = torch.arange(len(lanes[0]), device=loop.device)
    backwards = forwards.view(count, -1).flip(1).flatten()

    def restore(state: list[Tensor]) -> None:
        for tensor, saved in zip(tensors, state, strict=True):
            tensor.copy_(saved)

    def eager(start: list[Tensor], order: Tensor) -> list[Tensor]:
        restore(start)
        results = tree_leaves(step(tree_unflatten([lane[order] for lane in lanes], form)))
        return [result[order] for result in results] + [table.clone() for table in tensors[len(lanes) :]]

    original = state = [tensor.clone() for tensor in tensors]
    tally = torch.zeros(len(tensors), 2, dtype=torch.int64, device=loop.device)  # values that differ; that changed
    try:
        with loop.only(torch.arange(groups, device=loop.device) < count):
            for _ in range(steps):
                expected = eager(state, forwards)
                # The threads of a GPU race. What depends on the order of a group's lanes has no one right value.
                reordered = eager(state, backwards) if loop.plan.cuda and loop.group > 1 else expected
                restore(state)
                loop.advance(1)
                tally += torch.stack([_tally(*x) for x in zip(state, tensors, expected, reordered, strict=True)])
                state = expected
    finally:
        restore(original)

    # On a GPU, a few choices fall the other way: sums race, and PyTorch divides by multiplying with a reciprocal.
    allowed = 0 if not loop.plan.cuda else 0.05 if loop.group == 1 else 0.25
    for (wrong, changed), packed in zip(tally.tolist(), _packed(loop.graph), strict=True):
        if wrong > allowed * changed and not (packed and loop.plan.cuda):
            raise Unsupported(f"a kernel whose first steps on {loop.device} differ from eager ones")


def _tally(before: Tensor, fused: Tensor, eager: Tensor, reordered: Tensor) -> Tensor:
    def close(x: Tensor, y: Tensor) -> Tensor:
        return torch.isclose(x, y, rtol=SLACK, atol=SLACK, equal_nan=True) if x.is_floating_point() else x == y

    wrong = close(eager, reordered) & ~close(fused, eager)
    changed = wrong | ((eager != before) & (eager == eager))
    return torch.stack([wrong.sum(), changed.sum()])


def _packed(graph: Graph) -> list[bool]:
    """For each lane tensor and then each written table: whether it holds the bits of another dtype."""
    packed: set[Node] = set()
    tables: dict[int, bool] = {}
    for node in walk(graph.nodes):
        keeps_bits = node.op == "select" or node.dtype in (torch.int32, torch.int64)
        if node.op == "bitcast" or (keeps_bits and not packed.isdisjoint(node.args)):
            packed.add(node)
        if node.op in WRITES:
            tables[node.attr.table] = tables.get(node.attr.table, False) or not packed.isdisjoint(node.args[2:])
    return [node in packed for node in graph.outputs] + [tables[number] for number in sorted(tables)]
