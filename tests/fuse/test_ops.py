"""Eager PyTorch is the specification of every lowered op."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from rltorch import fuse
from rltorch.fuse import elementary, numerics

FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 1e-42, -1e-30, 3e38, -3e38, 88.5, -100.0, math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, -1, 2, 255, 2**24 + 1, 2**31 - 1, -(2**31)]
CUBE = torch.arange(40.0).view(2, 4, 5)


def tame(x):
    return x.nan_to_num(0, 1, 2).clamp(-50, 50).where(x.abs() > 1e-9, 0)


def odd(x):
    """Small integers, none of them 0 or -1."""
    return tame(x).int() * 4 + 1


def first(x):
    return x.argmax(-1)


def augmented(x, n):
    total = torch.zeros(len(x), 3)
    total += x
    total *= 2
    total /= 3
    total[:, 1] -= 1
    total **= 2
    n = n + 0
    n //= 3
    n %= 1000
    n |= 5
    n &= n >> 1
    n ^= 77
    n <<= 2
    return total + n


def assigned(x, y):
    z = x.clone()
    column = z[:, 0]
    z[:, :2] = y[:, 1:]
    z[z < 0] = 4
    z[torch.arange(len(z)), first(y)] = x[:, 0]
    blank = x.new_zeros(len(x), 2, 3)
    blank[torch.arange(len(z)), first(x) & 1] = z
    return blank + column[:, None, None]


# Functions of two float32 [lanes, 3] tensors and an int32 one.
EXACT = {
    "add": lambda x, y, n: (x + y) + 1 + n,
    "sub": lambda x, y, n: x - y,
    "rsub": lambda x, y, n: 0.1 - x,
    "mul": lambda x, y, n: x * y * 0.3,
    "div": lambda x, y, n: x / y,
    "integer div": lambda x, y, n: n / 7,
    "rdiv": lambda x, y, n: 3 / x,
    "neg abs": lambda x, y, n: -x + y.abs() + (-n).abs(),
    "compare": lambda x, y, n: (x < y) + 2 * (x <= y) + 4 * (x > n) + 8 * (x >= 0.5) + 16 * (x == y) + 32 * (x != y),
    "logic": lambda x, y, n: ((x > 0) & ~(y > 0)) ^ ((n > 0) | torch.logical_and(x, y)) ^ torch.logical_not(n),
    "bool arithmetic": lambda x, y, n: ((x > 0) + (y > 0)) * ((x > 1) > (n > 0)),
    "bits": lambda x, y, n: ((n >> 3) ^ (n << 5) | 9) & ~n,
    "overflow": lambda x, y, n: n * 0x7FEB352D + n * 0x9E3779B9,
    "int64": lambda x, y, n: (((n.long() & 0xFFFFFFFF) * 1_000_003) >> 20).int(),
    "like another": lambda x, y, n: n.type_as(CUBE) + n.to(x[:, 0]) + CUBE[0, 0, :3].expand_as(x),
    "double": lambda x, y, n: (x.double() * y + n).float(),
    "truncate": lambda x, y, n: torch.where(x.abs() < 1e9, x, 0).int(),
    "bitcast": lambda x, y, n: (n & 0x3FFFFFFF).view(torch.float32),
    "where": lambda x, y, n: torch.where(n > 0, x, 2) + x.where(y > 0, y),
    "masked_fill": lambda x, y, n: x.masked_fill(n > 0, -math.inf),
    "clamp": lambda x, y, n: x.clamp(-1, 0.7) + y.clamp(min=x) + n.clamp_max(3),
    "maximum": lambda x, y, n: torch.maximum(x, y),
    "minimum": lambda x, y, n: torch.min(x, y),
    "amax": lambda x, y, n: x.amax(-1, keepdim=True) + y.amin(dim=1)[:, None],
    "max": lambda x, y, n: x.max(-1).values + x.max(-1).indices,
    "argmax": lambda x, y, n: x.argmax(-1) + 3 * y.argmin(1) + 9 * n.argmax(dim=-1),
    "gather": lambda x, y, n: x.gather(1, y.argmax(-1, keepdim=True)),
    "take_along_dim": lambda x, y, n: x.take_along_dim((n & 1).long(), dim=1),
    "counting": lambda x, y, n: (
        (x > y).cumsum(-1) + (n > 0).sum(-1, keepdim=True) + (x > 0).any(-1, True) + (y > 0).all(1, True)
    ),
    "empty sum": lambda x, y, n: (x[:, :0] > y[:, :1]).sum(-1),
    "layout": lambda x, y, n: torch.cat([torch.stack(x.unbind(-1)[::-1], 1), y[:, 1:]], -1).unsqueeze(1).flatten(1),
    "constant": lambda x, y, n: x * torch.tensor([1.0, 2.0, 3.0]) + torch.ones_like(y),
    "table": lambda x, y, n: torch.tensor([5.0, 6.0, 7.0])[x.argmax(-1) - 2],
    "predicates": lambda x, y, n: x.isnan() + 2 * y.isfinite(),
    "relu square": lambda x, y, n: functional.relu(x) + y.square() + x**2,
    "slices of a table": lambda x, y, n: CUBE[1, n[:, 0] & 3, 1:] + CUBE[n[:, 1] & 1, ::2, -1].sum(-1, keepdim=True),
    "indices apart": lambda x, y, n: CUBE[n[:, 0] & 1, :, n[:, 1] & 3] + CUBE[n[:, 0] & 1, ..., 2],
    "rows of indices": lambda x, y, n: CUBE[n[:, :1] & 1, n & 3, torch.tensor([0, -1, 2])],
    "bool table": lambda x, y, n: (CUBE % 3 == 0)[n[:, 0] & 1, n[:, 1] & 3],
    "0-dim constants": lambda x, y, n: (x / torch.tensor(4.0) * torch.tensor(1) - 0.0) * torch.tensor(0.1).double(),
    "constant masks": lambda x, y, n: torch.where((n > 0) & torch.tensor(True), x, y.where(torch.tensor(False), 1)),
    "masked rows": lambda x, y, n: torch.where(n[:, :1] > 0, 0.5, x).amax(-1) * torch.where(n[:, 0] > 0, 3, y[:, 0]),
    "stacked constants": lambda x, y, n: torch.cat([x, torch.full((len(x), 2), 0.5)], 1),
    "in place on a view": lambda x, y, n: (z := x + 1) + z[:, :1].add_(y[:, 1:2]),
    "rounding": lambda x, y, n: torch.cat([x.floor(), x.ceil(), (x * 2.5).round(), x.trunc(), x.frac(), n.floor()], 1),
    "signs": lambda x, y, n: torch.cat([x.sign(), n.sign(), y.copysign(x.nan_to_num()), n.signbit()], 1),
    "fmod": lambda x, y, n: torch.cat([tame(x).fmod(tame(y)), tame(x) % tame(y), tame(x) % 0.7, -5.5 % tame(y)], 1),
    "floor division": lambda x, y, n: torch.cat([tame(x) // tame(y), tame(x) // 0.1, 7 // tame(y)], 1),
    "rounded division": lambda x, y, n: x.div(y, rounding_mode="trunc") + tame(x).div(3, rounding_mode="floor"),
    "integers by constants": lambda x, y, n: torch.cat([n // 8, n % 8, n // 7, n % 7, n // -3, n % -3, n.fmod(5)], 1),
    "integers by tensors": lambda x, y, n: torch.cat([n // odd(y), n % odd(y), 99 // odd(y), n.long() % odd(y)], 1),
    "truncating integers": lambda x, y, n: torch.div(n, odd(y), rounding_mode="trunc") + (n | 1) // -1,
    "float64 remainder": lambda x, y, n: tame(x).double() % 0.3,
    "shifts by tensors": lambda x, y, n: (n << odd(y)) ^ (n >> odd(y)) ^ (1 << n),
    "integer powers": lambda x, y, n: n**3 + 2 ** odd(y).abs() + n ** odd(y),
    "whole powers": lambda x, y, n: 2.0 ** odd(y) + (odd(y) * 1.0) ** (n & 3) + (2.0 ** odd(y)).log2(),
    "reciprocal powers": lambda x, y, n: x**-1 + y**-2,
    "infinities": lambda x, y, n: x.nan_to_num() + y.nan_to_num(1, 2, 3) + x.isinf() + y.isposinf() + y.isneginf(),
    "fmax": lambda x, y, n: torch.cat([x.fmax(y), x.fmin(y), x.isclose(y, atol=5)], 1),
    "products": lambda x, y, n: n.prod(-1, keepdim=True) + n.cumprod(1) + n.count_nonzero(1)[:, None] + n.diff()[:, :1],
    "several dimensions": lambda x, y, n: (n[:, None] * n[..., None]).sum((1, -1)),
    "one_hot": lambda x, y, n: functional.one_hot(x.argmax(-1), 4),
    "scatter": lambda x, y, n: x.scatter(1, (n & 1).long(), y) + torch.zeros_like(x).scatter_(-1, first(y)[:, None], 2),
    "scatter_add": lambda x, y, n: n.scatter_add(1, (n[:, :2] & 1).long(), n),
    "bucketize": lambda x, y, n: torch.bucketize(x, CUBE[0, 0]) + torch.searchsorted(CUBE[0, 0], y, right=True),
    "index_select": lambda x, y, n: CUBE[0].index_select(0, first(x))[:, :3] + CUBE.take((n & 7).long()),
    "row by index": lambda x, y, n: x[torch.arange(len(x)), first(y).int() - 1] + y[:, torch.tensor([2, 0])][:, 1],
    "rows by indices": lambda x, y, n: CUBE[n[:, 0] & 1][torch.arange(len(x)), first(x), 1:],
    "new tensors": lambda x, y, n: x + x.new_zeros(3) + x.new_ones(x.shape) + n.new_full((len(n), 1), 2),
    "moves": lambda x, y, n: torch.stack([x, y], 1).permute(0, 2, 1).roll(1, 1).repeat(1, 1, 2).split(3, -1)[0].mT,
    "reflected": lambda x, y, n: (True & (x > 0)) + (3 | n) + (5 ^ n) + 2 * x,
    "augmented": lambda x, y, n: augmented(x, n),
    "assigned": lambda x, y, n: assigned(x, y),
    "in place": lambda x, y, n: (x + 1).mul_(y).clamp_(max=3),
}
ROUNDED = {
    "exp": lambda x, y, n: x.exp(),
    "log": lambda x, y, n: x.log(),
    "sqrt": lambda x, y, n: x.sqrt() + y**0.5,
    "sigmoid": lambda x, y, n: x.sigmoid(),
    "softmax": lambda x, y, n: functional.softmax(x, dim=-1),
    "log_softmax": lambda x, y, n: x.clamp(-50, 50).log_softmax(-1),
    "logsumexp": lambda x, y, n: torch.logsumexp(x, -1),
    "sum mean": lambda x, y, n: x.clamp(-9, 9).sum(-1) + y.clamp(-9, 9).mean(dim=-1),
    "sin cos": lambda x, y, n: torch.cat([x.sin(), x.cos(), (n * 1.0).sin(), (y * 1e20).cos()], 1),
    "tan": lambda x, y, n: tame(x).tan(),
    "angles": lambda x, y, n: torch.cat([x.atan2(y), x.atan(), (x / 20).asin(), (x / 20).acos(), x.deg2rad()], 1),
    "hyperbolic": lambda x, y, n: torch.cat([x.tanh(), x.sinh(), x.cosh()], 1),
    "logarithms": lambda x, y, n: torch.cat([x.log1p(), x.log2(), x.log10(), x.expm1(), x.exp2(), x.xlogy(y)], 1),
    "pow": lambda x, y, n: torch.cat([x**y, x**0.7, 0.9**y, x.pow(n), x.rsqrt(), x**-0.5], 1),
    "float64": lambda x, y, n: (x.double().sin() + y.double().exp() ** 0.3).softmax(-1),
    "softplus": lambda x, y, n: functional.softplus(x) + functional.leaky_relu(y) + tame(x).logaddexp(tame(y)),
    "spread": lambda x, y, n: tame(x).var(-1) + tame(y).std(1, correction=0) + tame(x).var(1, unbiased=False),
    "norms": lambda x, y, n: tame(x).norm(dim=1) + torch.linalg.norm(tame(y), 1, -1) + tame(x).hypot(tame(y))[:, 0],
    "matmul": lambda x, y, n: (n & 7).float() @ CUBE[0, :3] + ((n & 3).float() @ CUBE[0, 0, :3])[:, None],
    "batched matmul": lambda x, y, n: CUBE[n[:, 0] & 1].mT @ CUBE[n[:, 1] & 1] + CUBE[0].T @ CUBE[n[:, 1] & 1],
    "linear": lambda x, y, n: functional.linear((n & 7).float(), CUBE[0, :, :3], CUBE[1, :, 0]),
    "scaled sums": lambda x, y, n: tame(x).add(tame(y), alpha=0.1) + tame(x).addcmul(n & 3, n & 1, value=2),
    "lerp": lambda x, y, n: torch.lerp(x.clamp(-9, 9), y.clamp(-9, 9), 0.3),
}


def inputs():
    """Every pair of edge values side by side, and then ordinary ones."""
    generator = torch.Generator().manual_seed(0)
    pairs = torch.tensor(list(itertools.product(FLOATS, repeat=2)))
    x, y = (torch.cat([pairs[:, [k, 1 - k, k]], 10 * torch.randn(301, 3, generator=generator)]) for k in (0, 1))
    return x, y, torch.tensor(INTEGERS, dtype=torch.int32)[torch.randint(len(INTEGERS), x.shape, generator=generator)]


def fused(function, *tensors, threads=1):
    expected = function(*tensors)
    out = torch.zeros_like(
        expected,
    ).contiguous()

    def step(lane):
        out[lane] = function(*(tensor[lane] for tensor in tensors))
        return lane

    fuse.fused_loop(step, torch.arange(len(out), dtype=torch.int32), threads=threads).advance(1)
    return out, expected


@pytest.mark.parametrize("threads", [1, 1000], ids=["vector", "scalar"])
@pytest.mark.parametrize("name", [*EXACT, *ROUNDED])
def test_op_matches_eager(name, threads):
    x, y, n = inputs()
    found, expected = fused((EXACT | ROUNDED)[name], x, y, n, threads=threads)
    slack = 0 if name in EXACT else 1e-5
    torch.testing.assert_close(found, expected, rtol=slack, atol=slack, equal_nan=True)


@given(st.lists(st.floats(-80, 80, width=32), min_size=1, max_size=40))
def test_exp_and_log_are_accurate(values):
    x = torch.tensor(values)
    torch.testing.assert_close(elementary.exp(x), x.exp(), rtol=1e-6, atol=0)
    torch.testing.assert_close(elementary.log(x.abs()), x.abs().log(), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "atan2"])
def test_a_portable_function_is_accurate_and_the_same_when_fused(name):
    x = torch.cat([torch.linspace(-8000, 8000, 20001), torch.linspace(-4, 4, 20001), torch.logspace(-30, 0, 99)])
    args = (x, x.roll(777)) if name == "atan2" else (x,)
    found, eager = fused(getattr(numerics, name), *args)
    assert torch.equal(found, eager)
    torch.testing.assert_close(found.double(), getattr(torch, name)(*(x.double() for x in args)), rtol=3e-7, atol=1e-10)


def test_fmod_is_exact_however_far_apart_its_operands_are():
    x, y, _ = inputs()
    found, _ = fused(torch.fmod, x, y)
    with np.errstate(invalid="ignore"):
        torch.testing.assert_close(found, torch.tensor(np.fmod(x.numpy(), y.numpy())), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("lanes", [1, 20])
def test_integer_division_cannot_crash(lanes):
    state = (torch.full((lanes,), -(2**63)), torch.zeros(lanes, dtype=torch.int64))
    fuse.fused_loop(lambda x: (x[0] // x[1], x[1] - 1), state).advance(3)
    assert (state[1] == -3).all()


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.sort(-1).values, "the op sort"),
        (lambda x: x - x.mean(), "batch dimension"),
        (lambda x: x - x.amax(0), "batch dimension"),
        (lambda x: x.flip(0), "batch dimension"),
        (lambda x: x + x[0], "batch dimension"),
        (lambda x: x + torch.arange(len(x))[:, None], "batch"),
        (lambda x: x if x[:, 0].gt(0).tolist()[0] else -x, "depends on a tensor's value"),
        (lambda x: x + torch.rand(()), "the op rand"),
        (lambda x: x.round(decimals=2), "the op round with these arguments"),
        (lambda x: x[x[:, 0] > 0], "indexed by a mask"),
        (lambda x: x.take(x.argmax(-1)), "batch"),
        (lambda x: functional.one_hot(x.argmax(-1)), "num_classes"),
    ],
)
def test_what_cannot_be_fused_is_named(function, reason):
    with pytest.raises(fuse.Unsupported, match=reason):
        fused(function, torch.randn(20, 3))
