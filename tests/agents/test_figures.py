"""Whole runs of the planners and the variants, against independent float64 simulations and against their limits."""

import pytest
import torch
from helpers import assert_mean, random_mdp

import rltorch


def train(*overrides, **keys):
    return rltorch.train(*overrides, "log_points=1", "backend=fused", **keys)


@pytest.mark.parametrize(
    ("keys", "lengths"),
    [
        (
            "algo=dyna_q algo.planning_steps=0",
            {(2, 2): (690, 10), (5, 5): (265, 3), (10, 10): (131.7, 1.7), (41, 50): (17.91, 0.03)},
        ),
        (
            "algo=dyna_q algo.planning_steps=5",
            {(2, 2): (150.9, 1.1), (3, 3): (61.9, 0.6), (5, 5): (23.37, 0.19), (41, 50): (16.77, 0.02)},
        ),
        (
            "algo=dyna_q algo.planning_steps=50",
            {(2, 2): (39.4, 0.3), (3, 3): (17.5, 0.08), (10, 10): (16.92, 0.07), (41, 50): (16.71, 0.04)},
        ),
        (
            "algo=prioritized_sweeping algo.planning_steps=5 algo.theta=0.0001 lr.alpha=0.5",
            {(2, 2): (60, 0.4), (3, 3): (38.8, 0.3), (5, 5): (24.47, 0.16)},
        ),
    ],
    ids=["0", "5", "50", "sweeping"],
)
def test_episodes_in_the_dyna_maze(keys, lengths):
    result = train(*keys.split(), env="dyna_maze", episodes=max(lengths)[1], seeds=600)
    for (first, last), expected in ({(1, 1): (868.7, 0)} | lengths).items():
        assert_mean(result.episode_length[0, :, first - 1 : last].double().mean(1), *expected)


def test_only_dyna_q_plus_finds_the_shortcut():
    keys = "algo=dyna_q", "algo.planning_steps=50", "env=shortcut_maze", "lr.alpha=1", "steps=6000"
    both = train(*keys, "algo.kappa=[0,0.001]", seeds=64)
    plain, plus = 6000 * both.metrics["reward_per_step"]
    assert_mean(plain, 287.9, 1.2)
    assert_mean(plus, 365.3, 0.3)


@pytest.mark.parametrize(
    ("keys", "shares"),
    [
        ("algo=maxmin_q algo.tables=2", (0.591, 0.155, 0.072)),
        ("algo=maxmin_q algo.tables=4", (0.487, 0.057, 0.049)),
        ("algo=speedy_q", (0.241, 0.080, 0.055)),
    ],
    ids=str,
)
def test_maximization_bias(keys, shares):
    result = train(*keys.split(), env="maximization_bias", episodes=300, seeds=6000)
    for episode, share in zip((25, 100, 300), shares, strict=True):
        assert_mean(result.episode_length[0, :, episode - 1] == 2, share, 0.002)


@pytest.mark.parametrize(("explore", "reward"), [("explore.epsilon=0.1", 1.369), ("explore=ucb explore.c=2", 1.489)])
def test_the_ten_armed_testbed(explore, reward):
    result = train(*explore.split(), env="bandit", lr="harmonic", episodes=1000, seeds=250)
    assert_mean(result.episode_return[0, :, 900:].mean(1), reward, 0.003)


def test_differential_sarsa_on_the_queue():
    keys = "algo=differential_sarsa", "algo.beta=0.01", "lr.alpha=0.01", "env=access_control"
    result = rltorch.train(*keys, steps=2_000_000, seeds=16, log_points=2)
    assert_mean(result.curves["reward_per_step"].y[0, :, 1], 2.6391, 0.0006)


def test_differential_sarsa_joins_episodes():
    # Each episode pays 1 and then 5, so 3 a step.
    chain = rltorch.MDP([0, 1], 0, [1, 0], 1, [1, 5], [False, True], start=[1, 0])
    result = train(algo="differential_sarsa", env=chain, steps=5000, seeds=1)
    assert result.metrics["estimated_gain"].item() == pytest.approx(3, abs=1e-3)


def test_the_actor_acts_by_softmax_and_is_not_graded_against_q():
    arms = rltorch.MDP(0, [0, 1, 3], 0, 1, [0, 1, 0], True, actions=4)
    preferences = torch.tensor([[1, 2, 100, 5]]).log()
    result = train("algo=actor_critic", "algo.beta=0", env=arms, init=preferences.numpy(), episodes=100, seeds=100)
    assert_mean(result.episode_return, 2 / 8)
    assert "q_error" not in result.metrics


def test_speedy_q_says_when_it_diverges():
    keys = {"algo": "speedy_q", "env": "garnet", "steps": 200_000, "seeds": 8}
    assert any("diverged" in note for note in train(**keys).notes)
    assert not any("diverged" in note for note in train(**keys, lr="constant").notes)


def test_no_planning_and_one_table_are_q_learning():
    keys = {"env": random_mdp(1), "env.time_limit": 5, "steps": 500, "seeds": 3}
    plain = train(**keys).q
    assert torch.equal(train("algo=dyna_q", "algo.planning_steps=0", **keys).q, plain)
    assert torch.equal(train("algo=maxmin_q", "algo.tables=1", **keys).q, plain)


def test_a_huge_c_is_double_q():
    keys = {"env": random_mdp(1), "q_spread": 1, "steps": 500, "seeds": 3}
    assert torch.equal(train("algo=weighted_double_q", "algo.c=1e30", **keys).q, train("algo=double_q", **keys).q)


def test_dyna_q_plus_is_the_same_eagerly_and_in_a_grid():
    keys = {"algo": "dyna_q", "algo.planning_steps": 2, "env": random_mdp(1), "steps": 15, "seeds": 2, "log_points": 1}
    alone = rltorch.train("algo.kappa=0.1", "backend=eager", **keys)
    assert torch.equal(alone.q[0], rltorch.train("algo.kappa=[0,0.1]", "backend=fused", **keys).q[1])
