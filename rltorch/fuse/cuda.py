"""Compile a graph to PTX, and launch it on the tensors' own memory and stream."""

import ctypes
import sys
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import torch

from rltorch.fuse.graph import Graph
from rltorch.fuse.native import NativeLoop, module
from rltorch.fuse.plan import Plan
from rltorch.fuse.unsupported import Unsupported

OLDEST_CARD = 75  # Turing
THREADS = 256  # in a thread block; each may then use all 255 registers


def plan_for(group: int) -> Plan:
    """A thread for each lane. Lanes that share tables share a thread block."""
    return Plan(1, 1, 1 if group == 1 else group * max(1, THREADS // group), cuda=True)


def ptx(source: str) -> str:
    """PTX for Turing and later. The driver compiles it for the card at hand."""
    machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(cpu=f"sm_{OLDEST_CARD}", opt=2)
    return str(machine.emit_assembly(module(source, machine)))


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise Unsupported(f"a CUDA driver that does not load ({error})") from None


def _driver(function: str, *args: Any) -> None:
    if status := getattr(_library(), function)(*args):
        raise Unsupported(f"error {status} in the CUDA driver's {function}")


def check_card(device: torch.device) -> None:
    if torch.version.hip:
        raise Unsupported("an AMD GPU: the kernels are for NVIDIA's")
    major, minor = torch.cuda.get_device_capability(device)
    if 10 * major + minor < OLDEST_CARD:
        raise Unsupported(f"a GPU of compute capability {major}.{minor}: the kernels need {OLDEST_CARD / 10} or more")


@cache
def _load(source: str, device: torch.device) -> ctypes.c_void_p:
    loaded, function = ctypes.c_void_p(), ctypes.c_void_p()
    with torch.cuda.device(device):
        torch.cuda.synchronize()  # makes PyTorch's context current on this thread
        _driver("cuModuleLoadData", ctypes.byref(loaded), ptx(source).encode())
        _driver("cuModuleGetFunction", ctypes.byref(function), loaded, b"run")
    return function


class CudaLoop(NativeLoop):
    def __init__(self, graph: Graph, lanes: Any, group: int) -> None:
        super().__init__(graph, lanes, group, plan_for(group))
        self.function = _load(self.code.source, self.device)

    def prepare(self) -> None:
        blocks = max(1, len(self.order))
        self.grid = -(-blocks // THREADS) if self.plan.one_pass else min(blocks, 2048)
        self.workers = self.grid * THREADS if self.plan.one_pass else self.grid
        self.scratch = torch.empty(self.workers * self.code.scratch_bytes, dtype=torch.uint8, device=self.device)

    def advance(self, steps: int) -> None:
        values = (self.addresses.data_ptr(), self.order.data_ptr(), len(self.order), steps)
        arguments = [ctypes.c_int64(v) for v in (*values, self.scratch.data_ptr(), self.workers)]
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        with torch.cuda.device(self.device):
            stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            _driver("cuLaunchKernel", self.function, self.grid, 1, 1, THREADS, 1, 1, 0, stream, pointers, None)
