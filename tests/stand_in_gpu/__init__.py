"""A stand-in for an NVIDIA GPU, so that the code for CUDA runs wherever there is a C compiler.

`ptx` and `instructions` turn a kernel into C, `driver` compiles and launches it, and `tensors` holds PyTorch to
CUDA's rules. It cannot show what NVIDIA's driver or PyTorch's own CUDA kernels do.
"""

from contextlib import contextmanager, nullcontext
from threading import Thread
from types import SimpleNamespace
from unittest.mock import patch

import torch

from rltorch.fuse import cuda, primitives
from stand_in_gpu.driver import COMPILER, Driver
from stand_in_gpu.tensors import DeviceRules

__all__ = ["COMPILER", "plugged_in"]

DRIVER = Driver()  # one for the process, since rltorch keeps the kernels that it has loaded
TORCH_CUDA = {
    "is_available": lambda: True,
    "current_device": lambda: 0,
    "get_device_capability": lambda device=None: (9, 0),
    "mem_get_info": lambda device=None: (80 * 10**9, 80 * 10**9),
    "synchronize": lambda device=None: None,
    "device": lambda device: nullcontext(),
    "current_stream": lambda device=None: SimpleNamespace(cuda_stream=0),
    "default_generators": (torch.default_generator,),
}


@contextmanager
def plugged_in():
    """Within this, `cuda:0` exists."""
    rules, run = DeviceRules(), Thread.run

    def run_under_rules(thread):
        with rules:
            run(thread)

    with (
        patch.object(Thread, "run", run_under_rules),
        patch.multiple(torch.cuda, **TORCH_CUDA),
        patch.object(cuda, "_library", lambda: DRIVER),
        patch.object(primitives, "has_torch_function", rules.has_other_modes),
        rules,
    ):
        yield
