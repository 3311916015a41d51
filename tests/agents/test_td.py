"""Whole runs against exact answers, and against figures from an independent scalar simulation."""

import pytest
import torch
from helpers import TD, assert_mean, assert_same_runs, random_mdp
from hypothesis import given
from hypothesis import strategies as st

import rltorch

approx = pytest.approx


def lake(*rows, **keys):
    return {
        "name": "frozen_lake",
        "kwargs": {"desc": list(rows), "is_slippery": False} | keys.pop("kwargs", {}),
        **keys,
    }


@pytest.mark.parametrize(
    "keys",
    [
        {"algo": "q_learning"},
        {"algo": "double_q"},
        {"algo": "expected_sarsa"},
        {"algo": "sarsa", "explore": {"epsilon": 1, "decay": "linear"}},
    ],
    ids=str,
)
def test_defaults_solve_taxi(keys):
    result = rltorch.train(**keys)
    assert result.q.shape == (1, 64, 500, 6)
    assert 7.9 <= result.metrics["greedy_return"].mean() <= 7.93 + 1e-9
    assert result.visited.sum(-1).unique().tolist() == [400]


@pytest.mark.parametrize(("power", "expected"), [(1, 0.372539), (0.8, 0.065681), (0.6, 5.64e-5)])
def test_step_sizes_on_a_self_loop(power, expected):
    loop = rltorch.MDP([0], [0], [0], [1], [0], [False])
    result = rltorch.train(
        env=loop, gamma=0.9, q_init=1, lr={"name": "polynomial", "power": power}, steps=10_000, seeds=1
    )
    assert result.q.item() == approx(expected, rel=1e-3)


@pytest.mark.parametrize("algo", TD)
def test_truncation_bootstraps(algo):
    env = lake("SF", kwargs={"reward_schedule": (0, 0, 1)}, time_limit=5)
    result = rltorch.train(algo=algo, env=env, gamma=0.9, explore={"epsilon": 1}, steps=50_000, seeds=2)
    assert result.q.flatten().tolist() == approx([10] * 16, abs=1e-3)


@pytest.mark.parametrize("algo", TD)
def test_truncation_bootstraps_from_the_last_state_and_termination_wins(algo):
    # From 0 to 1 to the end, starting in either, with one step to an episode.
    chain = rltorch.MDP([0, 1], 0, [1, 0], 1, [0, 5], [False, True], start=[0.5, 0.5], time_limit=1)
    assert rltorch.train(algo=algo, env=chain, gamma=0.5, steps=5000, seeds=1).q.flatten().tolist() == approx(
        [2.5, 5], abs=1e-4
    )


def test_random_ties_leave_no_table_at_zero():
    env = {"name": "frozen_lake", "kwargs": {"is_slippery": False}}
    result = rltorch.train(env=env, lr={"alpha": 0.5}, gamma=0.95, episodes=500, seeds=200)
    assert result.q.flatten(2).any(-1).all()


def test_a_run_that_never_sees_a_reward_says_so():
    assert "No run ever saw a reward" in rltorch.train(env=lake("SHG"), steps=1000).notes[0]
    assert not rltorch.train(env=lake("SFG"), steps=1000).notes


def test_sarsa_estimates_the_exploring_policy():
    mdp = rltorch.make_mdp("airline")
    soft = rltorch.epsilon_greedy_policy(mdp, rltorch.solve(mdp, 1).q, 0.1)
    expected = rltorch.q_from_v(mdp, rltorch.evaluate(mdp, soft, 1), 1)[0, 0]
    for algo in ("sarsa", "expected_sarsa"):
        result = rltorch.train(algo=algo, env="airline", lr={"name": "polynomial", "power": 0.7}, steps=300_000)
        assert_mean(result.q[0, :, 0, 0], expected)


def test_many_copies_share_one_table():
    keys = {"explore.epsilon": 0.2, "lr": "polynomial", "lr.power": 0.5, "steps": 20_000_000}
    result = rltorch.train(env="frozen_lake_8x8", num_envs=4096, seeds=1, **keys)
    assert result.metrics["greedy_value"] >= 0.41
    assert result.steps == 20_000_000


def test_copies_share_the_episodes_evenly():
    result = rltorch.train(env="frozen_lake", episodes=103, num_envs=10, seeds=3)
    assert result.episode_length.shape == (1, 3, 103)
    assert result.episode_length.min() >= 2
    assert result.episode_length.sum() == result.steps
    assert (result.metrics["episodes"] == 103).all()


OPTIONS = [
    {},
    {"explore": "boltzmann", "explore.decay": "linear", "explore.final": 0.1, "lr": "harmonic", "env": "noisy_grid"},
    {"explore.decay": "visits", "lr": "polynomial", "env": "maximization_bias", "num_envs": 3, "q_init": [0, 1]},
    {"explore.decay": "inverse_time", "env": "blackjack", "episodes": 50, "steps": None, "num_envs": 40},
    {
        "explore": "boltzmann",
        "explore.temperature": [0, 2],
        "env.action_mask": True,
        "env.time_limit": 9,
        "gamma": [0.5, 1],
    },
    {"env": "gridworld", "env.time_limit": 4, "episodes": 20, "steps": None, "explore.decay": "linear"},
]


@pytest.mark.parametrize("keys", OPTIONS, ids=range(len(OPTIONS)))
@pytest.mark.parametrize("algo", [*TD, "mc_control"])
def test_fused_equals_eager(algo, keys):
    keys = {"algo": algo, "seeds": 5, "steps": 200, "log_points": 3} | keys
    fused, eager = (rltorch.train(backend=backend, **keys) for backend in ("fused", "eager"))
    assert (fused.backend, eager.backend) == ("fused", "eager")
    assert fused.q.any()
    assert_same_runs(fused, eager)


@given(
    st.integers(0, 1000),
    st.sampled_from([*TD, "mc_control", "mc_eval"]),
    st.sampled_from([1, 2, 7, 200]),
    st.sampled_from([1, 3, 20]),
)
def test_fused_equals_eager_on_random_problems(seed, algo, actions, num_envs):
    env = random_mdp(seed, actions=actions if seed % 3 == 0 else 3, time_limit=7)
    keys = {
        "algo": algo,
        "env": env,
        "seeds": 1 + seed % 11,
        "num_envs": num_envs,
        "steps": 20 * num_envs + seed % 2,
        "log_points": 1,
    }
    with pytest.warns(UserWarning, match="each copy") if num_envs > 1 else torch.no_grad():
        assert_same_runs(rltorch.train(backend="fused", **keys), rltorch.train(backend="eager", **keys))


@pytest.mark.parametrize("budget", [{"steps": 6001}, {"episodes": 300}], ids=str)
@pytest.mark.parametrize(
    "keys", [{"algo": "double_q", "num_envs": 3}, {"algo": "sarsa"}, {"algo": "mc_control", "lr": "constant"}], ids=str
)
def test_a_run_is_the_same_alone_and_in_any_batch(keys, budget):
    keys = {"env": "frozen_lake", "seed": 5} | keys | budget
    batch = rltorch.train(**keys, **{"lr.alpha": [0.1, 0.4]}, gamma=[0.9, 0.99], seeds=37, threads=2)
    alone = rltorch.train(**keys, **{"lr.alpha": 0.4}, gamma=0.9, seeds=1, first_run=29, threads=1, log_points=7)
    setting = batch.settings.index(alone.settings[0])
    assert torch.equal(batch.q[setting, 29], alone.q[0, 0])
    for name in ("greedy_value", "q_error", "online_return"):
        assert batch.metrics[name][setting, 29] == alone.metrics[name].item()
    assert batch.optimal[setting]["value"] == approx(0.068891, abs=1e-6)
    assert not torch.equal(batch.q[setting, 28], alone.q[0, 0])


def test_windy_gridworld():
    result = rltorch.train(algo="sarsa", env="windy_gridworld", lr={"alpha": 0.5}, episodes=500, seeds=2000)
    lengths = result.episode_length[0]
    assert_mean((lengths.cumsum(-1) <= 8000).sum(-1), 159.6, 0.3)
    assert_mean(lengths[:, 400:].float().mean(-1), 20.29, 0.05)


def test_curves_agree_with_the_episodes_behind_them():
    by_steps = rltorch.train(env="cliff_walking", steps=5000, seeds=1, log_points=5)
    by_episodes = rltorch.train(env="cliff_walking", episodes=400, seeds=1)
    window = (by_episodes.episode_length.cumsum(-1).flatten() - 1) // 1000
    expected = [by_episodes.episode_return.flatten()[window == k].mean().item() for k in range(5)]
    assert by_steps.curves["online_return"].x.tolist() == [1000, 2000, 3000, 4000, 5000]
    assert by_steps.curves["online_return"].y.flatten().tolist() == approx(expected)
