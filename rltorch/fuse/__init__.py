"""Run a batched PyTorch step many times over, as one native loop.

A *step* maps a tree of 1-D tensors, with one element per *lane*, to a tree of the same form.
It may also read and write *tables*: tensors that it closes over and indexes by lane values.
Eager PyTorch is the specification of what a step means.

    loop.py, primitives.py   what callers use
    trace.py                 a step -> a graph (graph.py, nodes.py, simplify.py, wide.py, passes.py), or Unsupported
      tracer.py              each PyTorch call -> nodes, by ops.py, composites.py, layout.py, indexing.py or control.py
    emit.py                  the graph -> LLVM IR, for a plan.py, through writer.py
      flight.py              nodes for a few vectors of lanes, by instructions.py, accesses.py, memory.py or repeats.py
    cpu.py, cuda.py          LLVM IR -> machine code, and the calls into it (native.py)
    numerics.py, rng.py      functions and random numbers that give the same bits on every backend
    pages.py                 memory for tables
"""

from rltorch.fuse.loop import EagerLoop, Loop, fused_loop
from rltorch.fuse.primitives import accumulate, rarely, repeat, select, store
from rltorch.fuse.unsupported import Unsupported

__all__ = [
    "EagerLoop",
    "Loop",
    "Unsupported",
    "accumulate",
    "fused_loop",
    "rarely",
    "repeat",
    "select",
    "store",
]
