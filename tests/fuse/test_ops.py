"""Eager PyTorch is the specification of every lowered op."""

import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from rltorch import fuse
from rltorch.fuse.composites import COMPOSITES

FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 1e-42, -1e-30, 3e38, -3e38, 88.5, -100.0, math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, -1, 2, 255, 2**24 + 1, 2**31 - 1, -(2**31)]
CUBE = torch.arange(40.0).view(2, 4, 5)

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
    "overflow": lambda x, y, n: n * 0x7FEB352D + n,
    "int64": lambda x, y, n: (((n.long() & 0xFFFFFFFF) * 1_000_003) >> 20).int(),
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
    torch.testing.assert_close(COMPOSITES["exp"](x), x.exp(), rtol=1e-6, atol=0)
    torch.testing.assert_close(COMPOSITES["log"](x.abs()), x.abs().log(), rtol=1e-6, atol=1e-7)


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
        (lambda x: torch.add(x, x, alpha=2), "the op add with these arguments"),
        (lambda x: torch.div(x, 2, rounding_mode="floor"), "the op div with these arguments"),
    ],
)
def test_what_cannot_be_fused_is_named(function, reason):
    with pytest.raises(fuse.Unsupported, match=reason):
        fused(function, torch.randn(20, 3))
