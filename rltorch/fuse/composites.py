"""Operations that are written in terms of others, which are traced in turn.

One that returns `NotImplemented` leaves the call to its rule in ops.py.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from rltorch.fuse import division, elementary, numerics
from rltorch.fuse.unsupported import Unsupported

INTEGERS = {torch.float32: torch.int32, torch.float64: torch.int64}


def _promoted(x: Any, y: Any) -> list[Tensor]:
    dtype = torch.result_type(x, y)
    return [v.to(dtype) if isinstance(v, Tensor) else torch.tensor(v, dtype=dtype) for v in (x, y)]


def _floating(x: Tensor) -> Tensor:
    return x if x.is_floating_point() else x.float()


def _elementary(function: Callable[..., Tensor], *xs: Tensor) -> Any:
    if torch.result_type(xs[0], xs[-1]) == torch.float64:
        return NotImplemented
    return function(*(x.float() for x in xs))


def _is_power_of_two(x: Any, y: Any) -> bool:
    """Whether dividing x by y is a shift."""
    return type(y) is int and y > 0 and y.bit_count() == 1 and x.dtype in INTEGERS.values()


def _fmod(x: Tensor, other: Any) -> Any:
    x, y = _promoted(x, other)
    return NotImplemented if x.dtype == torch.float64 else division.fmod(x, y)


def _remainder(x: Any, other: Any) -> Tensor:
    return x & (other - 1) if _is_power_of_two(x, other) else division.remainder(*_promoted(x, other))


def _floor_divide(x: Any, other: Any) -> Tensor:
    return x >> (other.bit_length() - 1) if _is_power_of_two(x, other) else division.floor_divide(*_promoted(x, other))


def _div(x: Tensor, other: Any, rounding_mode: str | None = None) -> Any:
    return _floor_divide(x, other) if rounding_mode == "floor" else NotImplemented


def _pow(base: Any, exponent: Any) -> Any:
    x, y = _promoted(base, exponent)
    if not x.is_floating_point():
        return _integer_power(x, y)
    if not isinstance(exponent, Tensor):
        if exponent in (1, 2, 3, 4):
            return reduce(torch.mul, [x] * int(exponent))
        if exponent == 0.5:
            return x.sqrt()
        if exponent in (-0.5, -1, -2):
            return (x**-exponent).reciprocal()
    return _elementary(elementary.power, x, y)


def _integer_power(x: Tensor, y: Tensor) -> Tensor:
    """By squaring. For a constant exponent, all but a few products fold away."""
    result, square = torch.tensor(1, dtype=x.dtype), x
    for bit in range(8 * y.itemsize - 1):
        result = result * torch.where((y >> bit) & 1 != 0, square, 1)
        square = square * square
    return torch.where((y < 0) & (x.abs() != 1), 0, result)


def _copysign(x: Tensor, other: Any) -> Tensor:
    size, sign = (_floating(v) for v in _promoted(x, other))
    bits = INTEGERS[size.dtype]
    return (size.abs().view(bits) | (sign.view(bits) & torch.iinfo(bits).min)).view(size.dtype)


def _nan_to_num(x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    if not x.is_floating_point():
        return x
    limits = torch.finfo(x.dtype)
    y = torch.where(x == math.inf, limits.max if posinf is None else posinf, x)
    y = torch.where(x == -math.inf, limits.min if neginf is None else neginf, y)
    return torch.where(x != x, nan or 0.0, y)


def _isclose(x: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    gap = (x - other).abs()
    return (x == other) | (gap.isfinite() & (gap <= atol + (rtol * other).abs()))


def _softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None, _stacklevel: int = 0) -> Tensor:
    x = x.to(dtype or x.dtype)
    weights = (torch.exp if x.dtype == torch.float64 else numerics.exp)(x - x.amax(dim, keepdim=True))
    return weights / weights.sum(dim, keepdim=True)


def _log_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None, _stacklevel: int = 0) -> Tensor:
    x = x.to(dtype or x.dtype)
    return x - x.logsumexp(dim, keepdim=True)


def _logsumexp(x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    top = x.amax(dim, keepdim=True)
    top = torch.where(top.abs() == math.inf, 0, top)
    y = (x - top).exp().sum(dim, keepdim=True).log() + top
    return y if keepdim else y.squeeze(dim)


def _logaddexp(x: Tensor, other: Tensor) -> Tensor:
    gap = torch.where(x == other, 0, (x - other).abs())
    return torch.maximum(x, other) + (-gap).exp().log1p()


def _softplus(x: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return torch.where(x * beta > threshold, x, (x * beta).exp().log1p() / beta)


def _mean(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: torch.dtype | None = None) -> Tensor:
    total = x.sum(dim, keepdim, dtype=dtype)
    return total / (x.numel() // total.numel())


def _var(
    x: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False, correction: float | None = None
) -> Tensor:
    """In float64, as PyTorch's is on the CPU."""
    x = x.double()
    squares = (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim)
    return squares / max(0, x.numel() // squares.numel() - (unbiased if correction is None else correction))


def _norm(x: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, out: None = None, dtype: Any = None) -> Tensor:
    x = x.to(dtype or x.dtype)
    if p == math.inf:
        return x.abs().amax(dim, keepdim)
    if p == 1:
        return x.abs().sum(dim, keepdim)
    if p in (2, "fro", None):
        return x.square().sum(dim, keepdim).sqrt()
    raise Unsupported(f"the norm {p}")


def _vector_norm(x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Tensor:
    if not isinstance(dim, int):
        raise Unsupported("a norm over the batch dimension, or over several dimensions")
    return _norm(x, ord, dim, keepdim)


def _matmul(x: Tensor, other: Tensor) -> Tensor:
    if other.ndim == 1:
        return (x * other).sum(-1)
    if x.ndim == 1:
        return (x[:, None] * other).sum(-2)
    return (x[..., None] * (other if other.ndim == 2 else other[..., None, :, :])).sum(-2)


def _bucketize(x: Tensor, boundaries: Tensor, out_int32: bool = False, right: bool = False) -> Tensor:
    beyond = x[..., None] < boundaries if right else x[..., None] <= boundaries
    return (~beyond).sum(-1, dtype=torch.int32)


def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    before: list[Any] = [slice(None)] * (dim % x.ndim)
    return x[(*before, index)]


COMPOSITES: dict[str, Callable[..., Any]] = {
    **{name: partial(_elementary, function) for name, function in elementary.FUNCTIONS.items()},
    "div": _div,
    "fmod": _fmod,
    "remainder": _remainder,
    "rmod": lambda x, other: _remainder(other, x),
    "floor_divide": _floor_divide,
    "rfloordiv": lambda x, other: _floor_divide(other, x),
    "pow": _pow,
    "rpow": lambda x, base: torch.tensor(base, dtype=torch.result_type(x, base)) ** x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: torch.tensor(1.0) / x,
    "rsqrt": lambda x: x.sqrt().reciprocal(),
    "rdiv": lambda x, y: x.reciprocal() * y,
    "hypot": lambda x, other: (x.double().square() + other.double().square()).sqrt(),
    "frac": lambda x: x - x.trunc(),
    "sign": lambda x: (x > 0).int() - (x < 0).int(),
    "signbit": lambda x: x.view(INTEGERS.get(x.dtype, x.dtype)) < 0,
    "copysign": _copysign,
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "fmax": lambda x, other: torch.where(x != x, other, torch.where(other > x, other, x)),
    "fmin": lambda x, other: torch.where(x != x, other, torch.where(other < x, other, x)),
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "addcmul": lambda x, tensor1, tensor2, value=1: x + value * tensor1 * tensor2,
    "addcdiv": lambda x, tensor1, tensor2, value=1: x + value * tensor1 / tensor2,
    "masked_fill": lambda x, mask, value: torch.where(mask, value, x),
    "nan_to_num": _nan_to_num,
    "isnan": lambda x: x != x,
    "isinf": lambda x: x.abs() == math.inf,
    "isposinf": lambda x: x == math.inf,
    "isneginf": lambda x: x == -math.inf,
    "isfinite": lambda x: x.abs() < math.inf,
    "isclose": _isclose,
    "relu": lambda x, inplace=False: x.clamp(min=0),
    "leaky_relu": lambda x, negative_slope=0.01, inplace=False: torch.where(x > 0, x, x * negative_slope),
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "softplus": _softplus,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "logsumexp": _logsumexp,
    "logaddexp": _logaddexp,
    "xlogy": lambda x, other: torch.where((x == 0) & (other == other), 0, x * other.log()),
    "mean": _mean,
    "var": _var,
    "std": lambda *args, **kwargs: _var(*args, **kwargs).sqrt(),
    "norm": _norm,
    "linalg_vector_norm": _vector_norm,
    "count_nonzero": lambda x, dim=None: (x != 0).sum(dim),
    "diff": lambda x, dim=-1: x.narrow(dim, 1, x.shape[dim] - 1) - x.narrow(dim, 0, x.shape[dim] - 1),
    "matmul": _matmul,
    "linear": lambda x, weight, bias=None: _matmul(x, weight.t()) + (0 if bias is None else bias),
    "linalg_vecdot": lambda x, y, dim=-1: (x * y).sum(dim),
    "one_hot": lambda x, num_classes: x[..., None] == torch.arange(num_classes, device=x.device),
    "bucketize": _bucketize,
    "searchsorted": lambda sorted_sequence, x, right=False: _bucketize(x, sorted_sequence, right=right),
    "index_select": _index_select,
    "take": lambda x, index: x.flatten()[index],
}
