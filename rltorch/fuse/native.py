"""What the CPU and CUDA kernels share: preparing LLVM modules, and the arguments of `run`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import torch
from torch import Tensor
from torch.nn.functional import pad

from rltorch.fuse.emit import Emitter
from rltorch.fuse.graph import Graph
from rltorch.fuse.nodes import tables_written
from rltorch.fuse.plan import Plan
from rltorch.fuse.trees import tree_leaves
from rltorch.fuse.unsupported import Unsupported

OLDEST_LLVM = 20  # that of llvmlite 0.45

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()


def check_llvmlite() -> None:
    """Other packages, such as numba, can hold llvmlite below the version that we ask for."""
    if llvm.llvm_version_info[0] < OLDEST_LLVM:
        raise Unsupported(f"llvmlite {llvmlite.__version__}, which is too old: run `pip install -U llvmlite`")


def module(source: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Parse IR and put its variables in registers. More optimisation only undoes the emitter's choices."""
    parsed = llvm.parse_assembly(source)
    parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
    parsed.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2)))
    return parsed


class NativeLoop(ABC):
    """A compiled step, which updates the lanes and tables in place."""

    backend = "fused"

    def __init__(self, graph: Graph, lanes: Any, group: int, plan: Plan) -> None:
        self.lanes, self.graph, self.group, self.plan = lanes, graph, group, plan
        leaves = tree_leaves(lanes)
        self.device = leaves[0].device
        if any(t.device != self.device or not t.is_contiguous() for t in leaves + graph.tables):
            raise Unsupported("a tensor that is on another device, or not contiguous")
        if any(t.shape != (len(leaves[0]),) for t in leaves) or len({t.data_ptr() for t in leaves}) < len(leaves):
            raise Unsupported("lane tensors that are not vectors of one length, or that share memory")
        for node in graph.nodes:
            if group > 1 and node.op == "repeat" and tables_written([node]):
                raise Unsupported("a loop that writes to a table which lanes share", node.place)
        self.code = Emitter(graph, plan)
        self.addresses = torch.tensor([t.data_ptr() for t in leaves + graph.tables], device=self.device)
        self.keep(torch.ones(len(leaves[0]) // group, dtype=torch.bool, device=self.device))

    def keep(self, groups: Tensor) -> None:
        """Pack these groups into full blocks, and leave the others out from now on."""
        members = torch.arange(self.group, device=self.device)
        chosen = (groups.nonzero() * self.group + members).flatten().int()
        used = self.plan.block // self.group * self.group
        order = pad(chosen, (0, -len(chosen) % used), value=-1).view(-1, used)
        order = pad(order, (0, self.plan.block - used), value=-1)
        self.order = torch.where(order < 0, ~order[:, :1], order)
        self.prepare()

    @contextmanager
    def only(self, groups: Tensor) -> Iterator[None]:
        """`keep`, for a while."""
        order = self.order
        self.keep(groups)
        try:
            yield
        finally:
            self.order = order
            self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Get ready to run the blocks of `order`."""

    @abstractmethod
    def advance(self, steps: int) -> None: ...
