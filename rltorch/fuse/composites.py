"""Operations that are written in terms of others, which are traced in turn."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from rltorch.fuse import numerics
from rltorch.fuse.unsupported import Unsupported


def _float32(x: Tensor) -> Tensor:
    if x.dtype == torch.float64:
        raise Unsupported("exp or log of a float64 tensor")
    return x.float()


def _exp(x: Tensor) -> Tensor:
    x = _float32(x)
    return torch.where(x > 88, numerics.exp(x.clamp(max=90) - 2) * math.exp(2), numerics.exp(x))


def _log(x: Tensor) -> Tensor:
    x = _float32(x)
    tiny = x < 2.0**-100
    y = numerics.log(torch.where(tiny, x * 2.0**64, x)) - torch.where(tiny, 64 * math.log(2), 0.0)
    return torch.where(x > 0, torch.where(x == math.inf, x, y), torch.where(x == 0, -math.inf, math.nan))


def _softmax(x: Tensor, dim: int, dtype: None = None, _stacklevel: int = 0) -> Tensor:
    weights = numerics.exp(_float32(x) - x.amax(dim, keepdim=True))
    return weights / weights.sum(dim, keepdim=True)


def _logsumexp(x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    top = x.amax(dim, keepdim=True)
    top = torch.where(top.abs() == math.inf, 0, top)
    y = (x - top).exp().sum(dim, keepdim=True).log() + top
    return y if keepdim else y.squeeze(dim)


def _pow(x: Tensor, exponent: Any) -> Tensor:
    if isinstance(exponent, Tensor) or exponent not in (0.5, 1, 2, 3, 4) or not x.is_floating_point():
        raise Unsupported("pow, other than of floats to the power 0.5, 1, 2, 3 or 4")
    return x.sqrt() if exponent == 0.5 else reduce(torch.mul, [x] * int(exponent))


COMPOSITES: dict[str, Callable[..., Tensor]] = {
    "exp": _exp,
    "log": _log,
    "softmax": _softmax,
    "logsumexp": _logsumexp,
    "log_softmax": lambda x, dim, dtype=None, _stacklevel=0: x - x.logsumexp(dim, keepdim=True),
    "mean": lambda x, dim=None, keepdim=False: x.sum(dim, keepdim) / x.shape[dim],
    "pow": _pow,
    "square": lambda x: x * x,
    "reciprocal": lambda x: torch.tensor(1.0) / x,
    "rdiv": lambda x, y: x.reciprocal() * y,
    "relu": lambda x, inplace=False: x.clamp(min=0),
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "masked_fill": lambda x, mask, value: torch.where(mask, value, x).to(x.dtype),
    "isnan": lambda x: x != x,
    "isfinite": lambda x: x.abs() < math.inf,
}
