"""Tensors that say that they are on `cuda:0`, and keep to CUDA's rules, though their memory is the CPU's.

Devices do not mix, NumPy cannot see a GPU's memory, dividing by a number multiplies by its reciprocal, and
writes to one cell come in any order.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

GPU = torch.device("cuda", 0)
CPU = torch.device("cpu")
TO_NUMPY = {"numpy", "__array__"}
DIVISIONS = {"div": torch.mul, "__truediv__": torch.mul, "div_": Tensor.mul_, "__itruediv__": Tensor.mul_}
MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as", "result_type"}  # the result is where the first one is
INDEXING = {"__getitem__", "__setitem__", "index_put_", "index_put"}
# For other ops, a tensor of no dimensions on the CPU counts as a number.
TAKES_NO_NUMBERS = {"stack", "cat", "equal", "gather", "index_select", "index_add_", "scatter", "scatter_", "take"}


class DeviceRules(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.generator = torch.Generator().manual_seed(0)

    def has_other_modes(self, _tensors):
        """Replaces `has_torch_function`, so that the bodies of rltorch's primitives run under these rules too."""
        return any(mode is not self for mode in _get_current_function_mode_stack())

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return _attribute(func, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return _moved(name, *args, **kwargs)
        tensors = _tensors((args, tuple(kwargs.values())))
        if kwargs.get("device") is not None:
            device = torch.device(kwargs["device"])
            result = func(*args, **kwargs | {"device": CPU})
            return _placed(result, device, copy=any(map(on_gpu, tensors)) != (device.type == "cuda"))
        if not any(map(on_gpu, tensors)):
            return func(*args, **kwargs)
        if name in MAY_MIX:
            return func(*args, **kwargs)
        _check_devices(name, args, tensors)
        if name in DIVISIONS and not kwargs and args[0].is_floating_point() and not on_gpu(args[1]):
            return _placed(DIVISIONS[name](args[0], 1 / torch.as_tensor(args[1], dtype=args[0].dtype)), GPU)
        result = func(*self.shuffled(name, args), **kwargs)
        return result if name in INDEXING and not on_gpu(args[0]) else _placed(result, GPU)

    def shuffled(self, name, args):
        """The arguments of a scattered write, in another order."""
        if name == "index_add_" and args[1] == 0:
            table, dim, index, values = args
            order = torch.randperm(len(index), generator=self.generator)
            return table, dim, index[order], values[order]
        if name == "__setitem__" and isinstance(args[1], tuple) and _are_vectors(*args[1], args[2]):
            table, index, values = args
            order = torch.randperm(len(values), generator=self.generator)
            return table, tuple(part[order] for part in index), values[order]
        return args


def on_gpu(x):
    """The mark is on the memory, so that views share it."""
    return isinstance(x, Tensor) and hasattr(x.untyped_storage(), "on_gpu")


def _placed(result, device, copy=False):
    if copy and isinstance(result, Tensor):
        result = result.clone()
    if device.type == "cuda":
        for tensor in _tensors([result]):
            tensor.untyped_storage().on_gpu = True
    return result


def _attribute(getter, tensor):
    answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
    name = getter.__self__.__name__
    return answers[name] if name in answers and on_gpu(tensor) else getter(tensor)


def _moved(name, tensor, *args, device=None, dtype=None, copy=False, **_):
    if name in ("cpu", "cuda"):
        device = name
    for argument in args:
        if isinstance(argument, Tensor):
            device, dtype = GPU if on_gpu(argument) else CPU, argument.dtype
        elif isinstance(argument, torch.dtype):
            dtype = argument
        elif isinstance(argument, str | torch.device):
            device = argument
    home = GPU if on_gpu(tensor) else CPU
    device = torch.device(device or home)
    return _placed(tensor.to(dtype or tensor.dtype, copy=copy or device.type != home.type), device)


def _check_devices(name, args, tensors):
    """For an op of which some argument is on the GPU."""
    if name in TO_NUMPY:
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    if name in INDEXING:
        _check_indexing(*args[:3])
    elif any(not on_gpu(tensor) and (tensor.ndim or name in TAKES_NO_NUMBERS) for tensor in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
    elif name.endswith("_") and not name.endswith("__") and isinstance(args[0], Tensor) and not on_gpu(args[0]):
        raise RuntimeError(f"Expected the tensor that {name} changes to be on cuda:0")


def _check_indexing(table, index, values=None):
    """Indices may come from the CPU, and values may cross only into a slice, which is a copy."""
    indices = [part for part in _tensors([index]) if part.ndim]
    if not on_gpu(table) and any(map(on_gpu, indices)):
        raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
    if indices and isinstance(values, Tensor) and values.ndim and on_gpu(values) != on_gpu(table):
        raise RuntimeError("Expected all tensors to be on the same device, in index_put_")


def _are_vectors(*parts):
    """Of one length, and none of them a mask."""
    if not all(isinstance(part, Tensor) and part.ndim == 1 for part in parts):
        return False
    return len({len(part) for part in parts}) == 1 and all(part.dtype != torch.bool for part in parts[:-1])


def _tensors(values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, tuple | list):
            found += _tensors(value)
    return found
