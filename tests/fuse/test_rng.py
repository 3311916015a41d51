import numpy as np
import pytest
import torch
from scipy import stats

from rltorch.fuse import rng
from rltorch.fuse.rng import Purpose

N = 200_000
COUNT = torch.arange(N)


def draws(seed=0, run=0, copy=0, step=0):
    run, copy, step = (torch.as_tensor(x).expand(N) for x in (run, copy, step))
    return rng.Stream.of(rng.identity(seed, run, copy)).at(step.int())


def assert_independent_and_uniform(a, b):
    cells = np.bincount((a.below(16, 16) * 16 + b.below(16, 16)).numpy(), minlength=256)
    assert stats.chisquare(cells).pvalue > 1e-4


@pytest.mark.parametrize("along", ["run", "copy", "step"])
@pytest.mark.parametrize("lag", [1, 2, 64])
def test_neighbours_are_independent(along, lag):
    here, there = (draws(**{along: 2 * lag * COUNT + shift}).bits(Purpose.ACTION) for shift in (0, lag))
    assert_independent_and_uniform(here, there)


@pytest.mark.parametrize("other", [{"seed": 1}, {"run": 1}, {"copy": 1}])
def test_streams_are_independent(other):
    assert_independent_and_uniform(
        draws(step=COUNT).bits(Purpose.ACTION), draws(step=COUNT, **other).bits(Purpose.ACTION)
    )


def test_purposes_are_independent():
    words = [
        word for purpose in Purpose for first in [draws(step=COUNT).bits(purpose)] for word in (first, first.again())
    ]
    for k, word in enumerate(words):
        for other in words[:k]:
            assert_independent_and_uniform(word, other)


def test_a_second_draw_is_uniform_even_when_the_first_is_rare():
    word = rng.Bits(torch.arange(2**32 // 10_000, dtype=torch.int32))  # every word whose uniform is below 1e-4
    counts = torch.bincount(word.again().below(200, 200))
    assert counts.max() - counts.min() < 0.005 * counts.min()


def test_no_two_runs_share_a_stream():
    streams = [rng.Stream.of(rng.identity(seed, COUNT, COUNT * 0)) for seed in range(3)]
    keys = torch.cat([(s.stride.long() << 32) + s.start for s in streams])
    assert len(keys.unique()) == 3 * N


@pytest.mark.parametrize("n", [1, 3, 128, 129, 4095, 4096, 3_000_000])
def test_below_covers_its_range_and_no_more(n):
    extremes = rng.Bits(torch.tensor([0, -1], dtype=torch.int32))
    assert extremes.below(n, n).tolist() == [0, n - 1]


def test_distributions():
    word = draws(step=COUNT).bits(Purpose.NOISE)
    assert stats.kstest(word.uniform().numpy(), "uniform").pvalue > 1e-3
    assert stats.kstest(word.normal().numpy(), "norm").pvalue > 1e-3
    assert rng.Bits(torch.tensor([0, -1, 256], dtype=torch.int32)).normal().isfinite().all()
