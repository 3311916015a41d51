"""Sums and elementary functions that give the same bits for every batch shape and backend.

PyTorch's own round differently with the shape of their input, which would make a run depend
on the batch around it. These use only `+ - * /` and roots, whose rounding IEEE 754 fixes. All are float32.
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


def sqrt(x: Tensor) -> Tensor:
    """Correctly rounded. PyTorch's float32 root is often a bit off, and its float64 one has digits to spare."""
    return x.sqrt() if x.device.type == "mps" else x.double().sqrt().float()  # MPS has no float64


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


def sin_cos(x: Tensor) -> tuple[Tensor, Tensor]:
    """sin x and cos x for |x| up to 8,000, from x = n pi/2 + r with a small r. The polynomials are Cephes's."""
    whole = 1.5 * 2**23
    shifted = x * (2 / math.pi) + whole
    n = shifted - whole
    first, second = 201 / 2**7, 2029 / 2**22  # parts of pi/2 so short that their products are exact
    r = x - n * first - n * second - n * (math.pi / 2 - first - second)
    sine = r * polynomial(r * r, [1, -1.6666654611e-1, 8.3321608736e-3, -1.9515295891e-4])
    cosine = polynomial(r * r, [1, -0.5, 4.1666645683e-2, -1.3887316255e-3, 2.4433157118e-5])

    def turned(value: Tensor, quarters: Tensor) -> Tensor:
        """Each half turn flips the sign."""
        return (value.view(torch.int32) ^ ((quarters << 30) & -(2**31))).view(torch.float32)

    quarters = shifted.view(torch.int32)
    odd = (quarters & 1) != 0
    return turned(torch.where(odd, cosine, sine), quarters), turned(torch.where(odd, sine, cosine), quarters + 1)


def sin(x: Tensor) -> Tensor:
    return sin_cos(x)[0]


def cos(x: Tensor) -> Tensor:
    return sin_cos(x)[1]


def tan(x: Tensor) -> Tensor:
    sine, cosine = sin_cos(x)
    return sine / cosine


def tanh(x: Tensor) -> Tensor:
    """Near 0, where the formula with e^2x cancels, by Cephes's polynomial."""
    near = [1, -3.33332819422e-1, 1.33314422036e-1, -5.37397155531e-2, 2.06390887954e-2, -5.70498872745e-3]
    far = 1 - 2 / (exp(2 * x.abs().clamp(max=10)) + 1)
    return torch.where(x.abs() < 0.625, x * polynomial(x * x, near), far.copysign(x))


def atan2(y: Tensor, x: Tensor) -> Tensor:
    """The angle of the point (x, y), from that of its mirror image in the first eighth of a turn."""
    low, high = torch.minimum(x.abs(), y.abs()), torch.maximum(x.abs(), y.abs())
    slope = torch.where(high == 0, 0.0, torch.where(low == high, 1.0, low / high))
    steep = slope > math.tan(math.pi / 8)
    t = torch.where(steep, (slope - 1) / (slope + 1), slope)
    angle = t * polynomial(t * t, [1, -3.33329491539e-1, 1.99777106478e-1, -1.38776856032e-1, 8.05374449538e-2])
    angle = torch.where(steep, angle + math.pi / 4, angle)
    angle = torch.where(y.abs() > x.abs(), math.pi / 2 - angle, angle)
    return torch.where(x.signbit(), math.pi - angle, angle).copysign(y)
