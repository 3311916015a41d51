"""`//`, `%` and their kin, step for step as PyTorch computes them. Both operands have one dtype."""

import torch
from torch import Tensor

from rltorch.fuse.primitives import rarely_each

BITS = 28  # of a quotient whose product with a float32 is exact in float64


def fmod(x: Tensor, y: Tensor) -> Tensor:
    """What is left of x, with its sign, when all whole multiples of y are taken away."""
    if not x.is_floating_point():
        return x - x.div(y, rounding_mode="trunc") * y
    divisor = y.double().abs().clamp(max=2.0**128)

    def rest(size: Tensor, by: Tensor) -> Tensor:
        return size - (size / by).trunc() * by

    def long_division() -> Tensor:
        size = x.double().abs()
        for shift in range(9 * BITS, 0, -BITS):  # no two float32s are further apart
            size = rest(size, divisor * 2.0**shift)
        return size

    size = x.double().abs()
    return rest(rarely_each(size > divisor * 2.0**BITS, long_division, size), divisor).float().copysign(x)


def _overshoots(rest: Tensor, y: Tensor) -> Tensor:
    """Whether rounding the quotient towards zero rounded it up."""
    return (rest != 0) & ((y < 0) != (rest < 0))


def remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = x.fmod(y)
    return torch.where(_overshoots(rest, y), rest + y, rest)


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    rest = x.fmod(y)
    if not x.is_floating_point():
        return x.div(y, rounding_mode="trunc") - _overshoots(rest, y).int()
    near = (x - rest) / y - _overshoots(rest, y).int()
    whole = torch.where(near - near.floor() > 0.5, near.floor() + 1, near.floor())
    return torch.where(y == 0, x / y, torch.where(near == 0, near.copysign(x / y), whole))
