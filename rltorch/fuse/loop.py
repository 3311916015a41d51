"""The two ways to run a step many times, behind one interface."""

import math
from typing import Any, Protocol

import torch
from torch import Tensor

from rltorch.fuse import cpu, cuda
from rltorch.fuse.emit import STEPS_UNCHECKED
from rltorch.fuse.native import NativeLoop
from rltorch.fuse.trace import Busy, Step, trace
from rltorch.fuse.trees import tree_leaves, tree_map
from rltorch.fuse.unsupported import Unsupported


class Loop(Protocol):
    backend: str

    def advance(self, steps: int) -> None:
        """Apply the step this many times, updating the lanes in place."""

    def keep(self, groups: Tensor) -> None:
        """Promise that the step no longer changes the groups outside this mask."""


class EagerLoop:
    backend = "eager"

    def __init__(self, step: Step, lanes: Any, busy: Busy | None = None) -> None:
        self.step, self.lanes, self.busy = step, lanes, busy

    def advance(self, steps: int) -> None:
        lanes = self.lanes
        for done in range(steps):
            if self.busy is not None and done % STEPS_UNCHECKED == 0 and not self.busy(lanes).any():
                break
            lanes = self.step(lanes)
        pairs = zip(tree_leaves(self.lanes), tree_leaves(lanes), strict=True)
        for home, value in [(home, value.clone()) for home, value in pairs if home is not value]:
            home.copy_(value)

    def keep(self, groups: Tensor) -> None:
        """Eager steps always cover every lane."""


def fused_loop(
    step: Step, lanes: Any, group: int = 1, threads: int = 1, nan_aware: bool = True, busy: Busy | None = None
) -> Loop:
    """Compile a step, or raise `Unsupported`.

    Lanes come in consecutive groups of `group`, and no group may touch what another writes.
    A step that would notice a NaN anyway may turn off `nan_aware`, for cheaper maxima.
    `busy(lanes)` gives a bool for each lane. It promises that a step changes nothing in a group
    with no busy lane, so that the loop may stop early.
    """
    first = tree_leaves(lanes)[0]
    if first.device.type not in ("cpu", "cuda"):
        raise Unsupported(f"the device {first.device.type}, which has no kernel")
    share = math.ceil(len(first) / group / threads)
    alone = first.device.type == "cpu" and share == 1
    graph = trace(step, lanes, nan_aware, "always" if group > 1 else "if hit" if alone else "never", busy)
    if first.device.type == "cpu":
        return cpu.CpuLoop(graph, lanes, group, cpu.plan_for(graph, share, group), threads)
    loop = cuda.CudaLoop(graph, lanes, group)
    check_against_eager(loop, step)
    return loop


def check_against_eager(loop: NativeLoop, step: Step, steps: int = 8) -> None:
    """Raise `Unsupported` unless a few fused steps match eager ones. The lanes and tables stay as they are."""
    tensors = tree_leaves(loop.lanes) + loop.graph.written()
    before = tree_map(lambda t: t.to("cpu", copy=True), tensors)
    outcomes = []
    for runner in (loop, EagerLoop(step, loop.lanes)):
        runner.advance(steps)
        outcomes.append([t.to("cpu", copy=True) for t in tensors])
        for tensor, original in zip(tensors, before, strict=True):
            tensor.copy_(original)
    for fused, eager in zip(*outcomes, strict=True):
        slack = 1e-4 if fused.is_floating_point() else 0
        if not torch.allclose(fused, eager, rtol=slack, atol=slack, equal_nan=True):
            raise Unsupported(f"a kernel whose first steps on {loop.device} differ from eager ones")
