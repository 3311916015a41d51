"""PyTorch's elementary functions for all float32 inputs, to rounding. Those of numerics.py each have a range."""

import math
from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

from rltorch.fuse import numerics
from rltorch.fuse.primitives import rarely_each

TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107  # 1 / (2 pi), to 49 hexadecimal places


def exp(x: Tensor) -> Tensor:
    return torch.where(x > 88, numerics.exp(x.clamp(max=90) - 2) * math.exp(2), numerics.exp(x))


def log(x: Tensor) -> Tensor:
    tiny = x < 2.0**-100
    y = numerics.log(torch.where(tiny, x * 2.0**64, x)) - torch.where(tiny, 64 * math.log(2), 0.0)
    return _edges_of_log(x, y)


def _edges_of_log(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(x > 0, torch.where(x == math.inf, x, y), torch.where(x == 0, -math.inf, math.nan))


def wide_exp(x: Tensor) -> Tensor:
    """`numerics.exp` in float64, with a few more digits than float32 has. So 2^3 comes to exactly 8."""
    x, whole = x.double().clamp(-200, 200), 1.5 * 2**52 + 1023
    shifted = x * (1 / math.log(2)) + whole
    series = numerics.polynomial(x - (shifted - whole) * math.log(2), [1 / math.factorial(k) for k in range(11)])
    return series * (shifted.view(torch.int64) << 52).view(torch.float64)


def wide_log(x: Tensor) -> Tensor:
    """`numerics.log` likewise."""
    x = x.double()
    n = (x.view(torch.int64) - 0x3FE6A09E667F3BCD) >> 52
    m = (x.view(torch.int64) - (n << 52)).view(torch.float64)
    s = (m - 1) / (m + 1)
    series = s * numerics.polynomial(s * s, [2 / (2 * k + 1) for k in range(7)])
    return _edges_of_log(x, n.int().double() * math.log(2) + series)


def power(x: Tensor, y: Tensor) -> Tensor:
    size = wide_exp(y.double() * wide_log(x.abs())).float()
    whole = y == y.floor()
    signed = torch.where(whole & (y * 0.5 != (y * 0.5).floor()), size.copysign(x), size)
    real = torch.where((x < 0) & (x > -math.inf) & ~whole, math.nan, signed)
    return torch.where((y == 0) | (x == 1) | ((x == -1) & y.isinf()), 1.0, real)


def _within_a_turn(x: Tensor) -> Tensor:
    """An angle with the same sine and cosine that `numerics` can take (Payne and Hanek, 1983)."""

    def reduced() -> Tensor:
        # The product of a float32 and 28 bits is exact in float64, and so is its fractional part.
        pieces = [(TURNS_PER_RADIAN >> 28 * (6 - k)) % 2**28 * 2.0 ** (-28 * (k + 1)) for k in range(7)]
        turns = reduce(torch.add, [(x.double() * piece).frac() for piece in pieces])
        return ((turns - turns.round()) * math.tau).float()

    return rarely_each(x.abs() > 8000, reduced, x)


def _near_zero_is_itself(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(x.abs() < 2**-24, x, y.float())


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "exp": exp,
    "exp2": lambda x: wide_exp(x.double() * math.log(2)).float(),
    "expm1": lambda x: _near_zero_is_itself(x, wide_exp(x) - 1),
    "log": log,
    "log2": lambda x: (wide_log(x) * (1 / math.log(2))).float(),
    "log10": lambda x: (wide_log(x) * (1 / math.log(10))).float(),
    "log1p": lambda x: _near_zero_is_itself(x, wide_log(x.double() + 1)),
    "sin": lambda x: numerics.sin(_within_a_turn(x)),
    "cos": lambda x: numerics.cos(_within_a_turn(x)),
    "tan": lambda x: numerics.tan(_within_a_turn(x)),
    "asin": lambda x: numerics.atan2(x, ((1 - x) * (1 + x)).sqrt()),
    "acos": lambda x: numerics.atan2(((1 - x) * (1 + x)).sqrt(), x),
    "atan": lambda x: numerics.atan2(x, torch.ones_like(x)),
    "atan2": numerics.atan2,
    "sinh": lambda x: _near_zero_is_itself(x, (wide_exp(x) - wide_exp(-x)) * 0.5),
    "cosh": lambda x: ((wide_exp(x) + wide_exp(-x)) * 0.5).float(),
    "tanh": numerics.tanh,
}
