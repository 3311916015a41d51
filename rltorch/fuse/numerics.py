"""Sums, `exp` and `log` that give the same bits for every batch shape and backend.

PyTorch's own round differently with the shape of their input, which would make a run depend
on the batch around it. These use only `+ - * /`, whose rounding IEEE 754 fixes. All are float32.
"""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor


def total(x: Tensor) -> Tensor:
    """Sum over the last dimension, from left to right."""
    return reduce(torch.add, x.unbind(-1))


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """`c[0] + c[1] x + c[2] x^2 + ...` by Horner's rule."""
    y = x * coefficients[-1]
    for c in reversed(coefficients[1:-1]):
        y = (y + c) * x
    return y + coefficients[0]


def exp(x: Tensor) -> Tensor:
    """e^x for x up to 88, as 2^n e^r with a small r. Below -87 it is 0."""
    whole = 1.5 * 2**23 + 127  # adding this rounds to an integer, left in the float's low bits
    shifted = x * (1 / math.log(2)) + whole
    n = shifted - whole
    r = x - n * (355 / 512) - n * (math.log(2) - 355 / 512)  # the first product is exact
    two_to_n = (shifted.view(torch.int32) << 23).view(torch.float32)
    series = polynomial(r, [1 / math.factorial(k) for k in range(7)])
    return torch.where(x < -87, 0.0, series * two_to_n)


def log(x: Tensor) -> Tensor:
    """ln x for a positive, normal x, as n ln 2 + ln m with m near 1."""
    bits = x.view(torch.int32)
    n = (bits - 0x3F3504F3) >> 23  # the bits of sqrt(1/2)
    m = (bits - (n << 23)).view(torch.float32)
    s = (m - 1) / (m + 1)
    return n.float() * math.log(2) + s * polynomial(s * s, [2, 2 / 3, 2 / 5, 2 / 7])


def power(x: Tensor, exponent: Tensor | float) -> Tensor:
    """x^exponent for a positive x."""
    return exp(exponent * log(x))
