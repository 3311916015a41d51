"""Tensor environments against Gymnasium's own `step`."""

from collections import Counter

import gymnasium
import numpy as np
import pytest
import torch
from helpers import assert_mean
from scipy import stats

import rltorch
from rltorch.envs.base import Position
from rltorch.envs.finite.table_env import TableEnv
from rltorch.envs.variants import Variants
from rltorch.fuse import rng

CPU = torch.device("cpu")


def stepper(mdp):
    return TableEnv(Variants([mdp]), mdp.n_states, CPU)


def step(mdp, states, actions):
    states, actions = torch.tensor(states, dtype=torch.int32), torch.tensor(actions, dtype=torch.int32)
    move = stepper(mdp).step(Position(states, {}), actions, states, rng.Draws(torch.arange(len(states)).int()))
    return list(zip(move.arrived.state.tolist(), move.reward.tolist(), move.terminated.tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "kwargs", "repeats"),
    [
        ("Taxi-v4", {}, 1),
        ("Taxi-v4", {"is_rainy": True}, 15),
        ("CliffWalking-v1", {}, 1),
        ("CliffWalking-v1", {"is_slippery": True}, 100),
        ("FrozenLake-v1", {"success_rate": 0.7, "reward_schedule": (1, -0.1, 0.01)}, 300),
        ("FrozenLake8x8-v1", {}, 100),
    ],
)
def test_every_pair_steps_as_gymnasium_does(name, kwargs, repeats):
    env, mdp = gymnasium.make(name, **kwargs).unwrapped, rltorch.make_mdp({"name": "gym", "id": name, "kwargs": kwargs})
    env.reset(seed=0)
    pairs, real = list(np.ndindex(mdp.legal.shape)) * repeats, []
    for env.s, action in pairs:
        state, reward, terminated, _, _ = env.step(action)
        real.append((state, float(np.float32(reward)), terminated))
    ours, theirs = (
        Counter(zip(pairs, outcomes, strict=True)) for outcomes in (step(mdp, *zip(*pairs, strict=True)), real)
    )
    if repeats == 1:
        assert ours == theirs
    else:
        keys = ours.keys() | theirs.keys()
        statistic = sum((ours[key] - theirs[key]) ** 2 / (ours[key] + theirs[key]) for key in keys)
        assert stats.chi2.sf(statistic, len(keys) - mdp.legal.numel()) > 1e-3


def test_the_cliff_does_not_terminate():
    assert step(rltorch.make_mdp("cliff_walking"), [36], [1]) == [(36, -100, False)]


@pytest.mark.parametrize("env", ["taxi", "blackjack"])
def test_starts_follow_their_distribution(env):
    mdp = rltorch.make_mdp(env)
    env, counter = stepper(mdp), torch.arange(300_000).int()
    starts = env.row(env.first(counter, rng.Draws(counter)))
    counts, possible = torch.bincount(starts, minlength=mdp.n_states), mdp.start > 0
    assert stats.chisquare(counts[possible], mdp.start[possible] * len(starts)).pvalue > 1e-3


@pytest.mark.parametrize(("kwargs", "optimum"), [({}, -0.043113), ({"sab": False}, -0.046556)])
def test_blackjack_optimum(kwargs, optimum):
    assert rltorch.solve({"name": "blackjack", "kwargs": kwargs}).value == pytest.approx(optimum, abs=1e-6)


def test_blackjack_sticking_on_twenty():
    mdp = rltorch.make_mdp("blackjack")
    hit = (mdp.seen_as // 22 < 20).long()
    assert mdp.at_start(rltorch.evaluate(mdp, hit, 1)).item() == pytest.approx(-0.350111, abs=1e-6)


@pytest.mark.parametrize("kwargs", [{}, {"sab": False, "natural": True}])
def test_a_blackjack_policy_earns_its_grade_in_gymnasium(kwargs):
    result = rltorch.train(env={"name": "blackjack", "kwargs": kwargs}, lr="harmonic", steps=100_000, seeds=2)
    assert result.backend == "fused"
    env, policy, returns = gymnasium.make("Blackjack-v1", **kwargs), result.policy(), []
    env.reset(seed=0)
    for _ in range(12_000):
        (observation, _), over = env.reset(), False
        while not over:
            observation, reward, over, _, _ = env.step(policy(observation))
        returns.append(reward)
    assert_mean(returns, result.metrics["greedy_return"].max())
