"""Run a batched PyTorch step many times over, as one native loop.

A *step* maps a tree of 1-D tensors, with one element per *lane*, to a tree of the same form.
It may also read and write *tables*: tensors that it closes over and indexes by lane values.
Eager PyTorch is the specification of what a step means.

    trace.py, ops.py   PyTorch calls -> a graph of scalar operations (graph.py)
    emit.py, memory.py the graph -> LLVM IR, with a vector of lanes in each value (writer.py)
    cpu.py, cuda.py    LLVM IR -> machine code, and the calls into it
    pages.py           memory for tables
"""

from rltorch.fuse.graph import Unsupported
from rltorch.fuse.loop import EagerLoop, Loop, fused_loop
from rltorch.fuse.primitives import accumulate, rarely, repeat, store

__all__ = ["EagerLoop", "Loop", "Unsupported", "accumulate", "fused_loop", "rarely", "repeat", "store"]
