"""Compile a graph for this processor, and run it on threads."""

import ctypes
import math
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm
import torch
from torch import Tensor

from rltorch.fuse import repeats
from rltorch.fuse.graph import Graph
from rltorch.fuse.native import NativeLoop, module
from rltorch.fuse.plan import Plan

CACHE_BYTES = 600_000  # what a block's tables can count on, of a second-level cache
LEAST_TURN = 100_000  # steps of all a block's lanes, beside which a call costs little
SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)


def width_for(lanes: int) -> int:
    """The widest vector that a thread's lanes can fill."""
    features = llvm.get_host_cpu_features()
    native = 16 if features.get("avx512f") else 8 if features.get("avx2") else 4
    return 1 if lanes == 1 else 4 if lanes <= 4 else native


def plan_for(graph: Graph, share: int, group: int) -> Plan:
    """The layout for threads that have `share` groups each."""
    width = width_for(share * group)
    unroll = min(_vectors_in_flight(graph, share, group, width), math.ceil(share * group / width))
    block = stride = width * unroll
    if stride % group:
        block = stride * math.ceil(group * min(share, math.ceil(128 / group)) / stride)
    return Plan(width, unroll, block, avx512=width == 16)


def _vectors_in_flight(graph: Graph, share: int, group: int, width: int) -> int:
    """They hide each other's waiting, until their code, or their tables, outgrow the caches."""
    loops = [node for node in graph.nodes if node.op == "repeat"]
    size = len(graph.nodes) + sum(len(loop.within()) for loop in loops)
    if size > 1000 or any(map(repeats.is_staged, loops)):  # whose passes hide each other's waiting
        return 1
    most = 4 if size < 220 and not loops else 2
    vector_bytes = width * sum(table[0].nbytes for table in graph.written()) / group
    if vector_bytes < 2 * CACHE_BYTES:  # or else nothing fits, and more lanes wait for memory at once
        most = min(most, max(2, int(CACHE_BYTES / max(vector_bytes, 1))))
    while most > 2 and -share % (most * width) > share / 16:
        most -= 1
    return most


@lru_cache(maxsize=64)
def _compile(source: str) -> llvm.ExecutionEngine:
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=2, jit=True
    )
    engine = llvm.create_mcjit_compiler(module(source, machine), machine)
    engine.finalize_object()
    return engine


class CpuLoop(NativeLoop):
    def __init__(self, graph: Graph, lanes: Any, group: int, plan: Plan, threads: int) -> None:
        self.threads = threads
        super().__init__(graph, lanes, group, plan)
        self.engine = _compile(self.code.source)  # owns the machine code
        self.function = SIGNATURE(self.engine.get_function_address("run"))
        self.pool = ThreadPoolExecutor(threads)

    def prepare(self) -> None:
        self.workers = max(1, min(self.threads, len(self.order)))
        self.scratch = torch.empty(self.workers, self.code.scratch_bytes, dtype=torch.uint8).unbind()
        portions = self.order.split(len(self.order) // (16 * self.workers) + 1)
        self.portions = [(self.addresses.data_ptr(), portion.data_ptr(), len(portion)) for portion in portions]

    def advance(self, steps: int) -> None:
        queue = deque((portion, steps) for portion in self.portions)  # so that a core that is held up does less
        turn = max(-(-steps // 8), LEAST_TURN // self.plan.block) if len(queue) > self.workers > 1 else steps

        def work(scratch: Tensor) -> None:
            while True:
                try:
                    portion, left = queue.popleft()
                except IndexError:
                    return
                # The last few portions take turns, and so finish together.
                now = min(left, turn) if len(queue) < self.workers else left
                self.function(*portion, now, scratch.data_ptr(), 1)
                if now < left:
                    queue.append((portion, left - now))

        others = [self.pool.submit(work, scratch) for scratch in self.scratch[1:]]
        try:
            work(self.scratch[0])
        finally:  # even on Ctrl-C, no thread may outlive the tensors
            for other in others:
                other.result()
