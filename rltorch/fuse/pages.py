"""Memory for tables that are read all over.

Lanes in flight touch more 4 kB pages than a processor keeps addresses for. Huge pages make a
step on a table of Taxi's size about 1.6 times faster.
"""

import contextlib
import math
import mmap

import torch
from torch import Tensor

HUGE = 2**21
SLACK = 32  # elements after a table, so that a whole vector can be loaded from its last row


def zeros(*shape: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """`torch.zeros`, on huge pages where Linux offers them."""
    count = math.prod(shape)
    return _flat_zeros(count + SLACK, dtype, device)[:count].view(shape)


def slack_bytes(table: Tensor) -> int:
    """How much past its end may be read."""
    return table.untyped_storage().nbytes() - int(table.storage_offset()) * table.itemsize - table.nbytes


def _flat_zeros(count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    if device.type != "cpu" or count * dtype.itemsize < HUGE // 16 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return torch.zeros(count, dtype=dtype, device=device)
    memory = mmap.mmap(-1, count * dtype.itemsize + 2 * HUGE, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # a kernel that was built without them
        memory.madvise(mmap.MADV_HUGEPAGE)
    boundary = -torch.frombuffer(memory, dtype=torch.uint8).data_ptr() % HUGE
    return torch.frombuffer(memory, dtype=dtype, count=count, offset=boundary)
