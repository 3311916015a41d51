import pytest
import torch
from helpers import assert_mean
from hypothesis import given
from hypothesis import strategies as st

import rltorch
from rltorch.envs.finite.sampler import CERTAIN, ONE, RARE, Sampler, _alias_columns
from rltorch.fuse.rng import GOLDEN, Bits, Draws, Purpose

CPU = torch.device("cpu")


def flattened(weights):
    row = torch.tensor([k for k, w in enumerate(weights) for _ in w])
    return row, torch.tensor([x / sum(w) for w in weights for x in w], dtype=torch.float64)


def sampler_of(weights):
    """Each entry yields its own position."""
    row, probability = flattened(weights)
    return Sampler(row, probability, torch.arange(len(row)), len(weights), CPU)


def words(n):
    return [Draws(torch.arange(n).int()).bits(purpose) for purpose in (Purpose.OUTCOME, Purpose.ALIAS)]


def unhashed(word):
    """The counter that `Draws.bits` turns into this word."""
    word ^= word >> 16
    word = word * pow(0x846CA68B, -1, 2**32) % 2**32
    word ^= word >> 15 ^ word >> 30
    word = word * pow(0x7FEB352D, -1, 2**32) % 2**32
    return word ^ word >> 16 ^ Purpose.OUTCOME * GOLDEN


@given(st.lists(st.lists(st.floats(1e-9, 1), min_size=1, max_size=30), min_size=1, max_size=6))
def test_alias_tables_hold_the_probabilities(weights):
    row, probability = flattened(weights)
    count = torch.bincount(row)
    height, alias = _alias_columns(row, probability, count)
    held = height.clone().index_add_(0, alias, ONE - height) / ONE / count[row]
    assert (held - probability).abs().max() < 2**-23
    assert torch.equal(row[sampler_of(weights).draw(row.int(), *words(len(row)))], row)


@given(st.lists(st.lists(st.floats(-15, -5.1), max_size=20), min_size=1, max_size=5).filter(any))
def test_each_rare_entry_covers_its_probability(exponents):
    weights = [[1.0, *(10**x for x in row)] for row in exponents]
    (row, probability), rare = flattened(weights), sampler_of(weights).rare
    entries = (probability < RARE).nonzero()[:, 0]

    def first_point_past(entry):
        low, high = torch.zeros_like(entry), torch.full_like(entry, CERTAIN)
        for _ in range(63):
            middle = low + (high - low) // 2
            past = rare.draw(row[entries], middle, torch.tensor(len(row))) > entry
            low, high = torch.where(past, low, middle + 1), torch.where(past, middle, high)
        return high

    covered = (first_point_past(entries) - first_point_past(entries - 1)).double() / CERTAIN
    torch.testing.assert_close(covered, probability[entries], rtol=1e-3, atol=0)


@pytest.mark.parametrize(("p", "tolerance"), [(1e-8, 1e-3), (1e-12, 0.1)])
def test_a_rare_outcome_comes_from_its_share_of_all_counters(p, tolerance):
    """Only the counters whose hash is least can give it, so those stand for all 2^32."""
    least, repeats = int(p * 2**32) + 2, 400_000 if p < 1e-10 else 1000
    column = Bits(torch.tensor([unhashed(word) for word in range(least)]).int().repeat_interleave(repeats))
    spare, _ = words(len(column.raw))
    drawn = sampler_of([[1 - p, p]]).draw(torch.zeros_like(column.raw), column, column.again(), spare)
    assert drawn.sum().item() / repeats / 2**32 == pytest.approx(p, rel=tolerance, abs=0)


def test_a_rare_entry_leaves_the_draws_of_other_rows_alone():
    ordinary, row = [0.2, 0.3, 0.5], torch.zeros(10_000, dtype=torch.int32)
    alone, beside = sampler_of([ordinary]), sampler_of([ordinary, [1, 1e-9]])
    assert alone.rare is None
    assert torch.equal(alone.draw(row, *words(len(row))), beside.draw(row, *words(len(row))))


def test_a_fused_learner_meets_rare_outcomes():
    disasters = [(2e-6, 0, -1, True)] * 50
    mdp = rltorch.MDP.from_dict({0: {0: [(1 - 1e-4, 0, 0, True), *disasters]}})
    result = rltorch.train(env=mdp, steps=200_000, seeds=32, backend="fused")
    assert_mean(result.metrics["reward_per_step"], -1e-4)
