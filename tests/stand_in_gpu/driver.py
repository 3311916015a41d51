"""What stands where NVIDIA's driver library would."""

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path

from stand_in_gpu import ptx

COMPILER = shutil.which("cc")
FLAGS = ["-xc", "-O0", "-w", "-pipe", "-fwrapv", "-ffp-contract=off", "-shared", "-fPIC", f"-I{Path(__file__).parent}"]


class Driver:
    """Each function returns CUDA's status, which is 0 for success. A handle is a position in `kernels`, from 1."""

    def __init__(self):
        self.kernels = []

    def cuModuleLoadData(self, module, text):
        with tempfile.TemporaryDirectory() as folder:
            library = f"{folder}/kernel{len(self.kernels)}.so"
            source = ptx.to_c(text.decode())
            subprocess.run([COMPILER, *FLAGS, "-", "-o", library, "-lm"], input=source, text=True, check=True)
            self.kernels.append(ctypes.CDLL(library))
        module._obj.value = len(self.kernels)
        return 0

    def cuModuleGetFunction(self, function, module, name):
        function._obj.value = module.value
        return 0

    def cuLaunchKernel(self, function, *launch):
        blocks, _, _, threads, _, _, _shared_bytes, _stream, arguments, _extra = launch
        return self.kernels[function.value - 1].launch(blocks, threads, arguments)
