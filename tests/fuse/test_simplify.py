"""Simplified arithmetic is shorter, and gives the same bits."""

import math
import random

import numpy as np
import pytest
import torch

from rltorch import fuse
from rltorch.fuse import numerics, rng
from rltorch.fuse.trace import trace

INTEGERS = [0, 1, -1, 2, 3, 7, -8, 255, 2**30, 2**31 - 1, -(2**31)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 2.0, 0.25, 3.0, 1e-45, 2.0**-127, 2.0**127, math.inf, math.nan]
EITHER = [
    torch.add,
    torch.sub,
    torch.mul,
    torch.maximum,
    torch.minimum,
    lambda x, y: torch.where(x < y, x, 3),
    lambda x, y: (x >= y).to(x.dtype) + (x != y),
]
ON_INTEGERS = [torch.bitwise_and, torch.bitwise_or, lambda x, y: x >> (y & 31), lambda x, y: (x.long() * y).int()]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_random_arithmetic_matches_eager(dtype, seed):
    edges = torch.tensor(FLOATS if dtype.is_floating_point else INTEGERS, dtype=dtype)
    pairs = torch.cartesian_prod(edges, edges)
    # PyTorch leaves open which zero is the larger, and so which sign a quotient then has.
    operations = [*EITHER[:3], *EITHER[5:], torch.div] if dtype.is_floating_point else EITHER + ON_INTEGERS

    def results(row):
        choose, (x, y), found = random.Random(seed).choice, row.unbind(-1), []
        leaves = [x, y, *(torch.where(x > y, edge, y) for edge in edges[:4]), (x > 0).to(dtype)]
        for _ in range(100):
            inner = choose(operations)(choose(leaves), choose([*leaves, *edges]))
            found.append(choose(operations)(inner, choose([*leaves, *edges])))
        return torch.stack(found, -1)

    expected = results(pairs)
    found = torch.zeros_like(expected)
    lanes = torch.arange(len(pairs), dtype=torch.int32)
    fuse.fused_loop(lambda lane: fuse.store(found, (lane,), results(pairs[lane])) or lane, lanes, threads=999).advance(
        1
    )
    same = (found.view(torch.int32) == expected.view(torch.int32)) | (found.isnan() & expected.isnan())
    assert same.all()


@pytest.mark.parametrize(
    ("step", "ops"),
    [
        (lambda x: x / 2, ["mul"]),
        (lambda x: torch.where((x > 0) & torch.tensor(True), x * torch.tensor(1.0), 0), ["gt", "select"]),
        (lambda x: torch.where(x > 0, 0, x) * torch.where(x > 0, 2, x), ["gt", "mul", "select"]),
    ],
)
def test_idle_work_is_left_out(step, ops):
    assert [node.op for node in trace(step, torch.zeros(3)).nodes] == ops


def test_square_roots_are_correctly_rounded_on_both_backends():
    x = torch.arange(5000.0) * 0.37
    roots = torch.from_numpy(np.sqrt(x.numpy()))
    assert numerics.sqrt(x).equal(roots)
    loop = fuse.fused_loop(numerics.sqrt, x)
    loop.advance(1)
    assert x.equal(roots)
    assert [(node.op, node.dtype) for node in loop.graph.nodes] == [("sqrt", torch.float32)]


@pytest.mark.parametrize("limit", [0.0, 1e-9, 2.0**-24, 0.1, 0.25, 1 - 2.0**-24, 1.0])
def test_a_uniform_draw_is_compared_by_its_bits(limit):
    near = (round(limit * 2**24) + torch.arange(-3, 4)).clamp(0, 2**24 - 1)
    raw = (near << 8).int()
    expected = (rng.Bits(raw).uniform() < limit).int()
    loop = fuse.fused_loop(lambda raw: (rng.Bits(raw).uniform() < limit).int(), raw)
    loop.advance(1)
    assert raw.equal(expected)
    assert not any(node.dtype.is_floating_point for node in loop.graph.nodes)
