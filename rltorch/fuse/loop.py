"""The two ways to run a step many times, behind one interface."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from torch import Tensor

from rltorch.fuse import cpu, cuda, native
from rltorch.fuse.check import check_against_eager
from rltorch.fuse.emit import STEPS_UNCHECKED
from rltorch.fuse.trace import Busy, Step, trace
from rltorch.fuse.trees import tree_leaves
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
    step: Step, lanes: Any, group: int = 1, threads: int = 1, nan_free: Sequence[Tensor] = (), busy: Busy | None = None
) -> Loop:
    """Compile a step, or raise `Unsupported`.

    Lanes come in consecutive groups of `group`, and no group may touch what another writes: the
    first dimension of a table that is written is divided equally among the groups, in order.
    `nan_free` lists the tables in which the caller would notice a NaN anyway. Their maxima are cheaper.
    `busy(lanes)` gives a bool for each lane. It promises that a step changes nothing in a group
    with no busy lane, so that the loop may stop early.
    """
    first = tree_leaves(lanes)[0]
    if first.device.type not in ("cpu", "cuda"):
        raise Unsupported(f"the device {first.device.type}, which has no kernel")
    native.check_llvmlite()
    if first.device.type == "cuda":
        cuda.check_card(first.device)
    share = math.ceil(len(first) / group / threads)
    alone = first.device.type == "cpu" and share == 1
    graph = trace(step, lanes, nan_free, "always" if group > 1 else "if hit" if alone else "never", busy)
    if first.device.type == "cpu":
        return cpu.CpuLoop(graph, lanes, group, cpu.plan_for(graph, share, group), threads)
    loop = cuda.CudaLoop(graph, lanes, group)
    check_against_eager(loop, step)
    return loop
