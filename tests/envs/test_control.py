"""The classic control tasks: their equations, when they stand in for Gymnasium's, and what they learn."""

import math

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv
from helpers import assert_mean, assert_same_runs
from hypothesis import given
from hypothesis import strategies as st

import rltorch
from rltorch import api, envs
from rltorch.config import compose
from rltorch.envs.control import numbering
from rltorch.envs.control.dynamics import TensorProblem
from rltorch.envs.spaces import Bins
from rltorch.fuse.rng import Draws, Random

# The largest size of each number in a state.
CASES = [
    ("CartPole-v1", {}, [2.5, 3, 0.25, 3.5]),
    ("CartPole-v1", {"sutton_barto_reward": True}, [2.5, 3, 0.25, 3.5]),
    ("MountainCar-v0", {}, [1.2, 0.07]),
    ("MountainCar-v0", {"goal_velocity": 0.03}, [1.2, 0.07]),
    ("Acrobot-v1", {}, [math.pi, math.pi, 8, 12]),
    ("Pendulum-v1", {"g": 4.0}, [10, 8]),
]


def problem(env, **keys):
    given = {"env": env} | {f"env.{key}": value for key, value in keys.items()}
    return envs.load(compose.build(api.as_values((), given)).config.env)


def random(size):
    return Random(Draws(torch.arange(size, dtype=torch.int32)))


@pytest.mark.parametrize(("name", "kwargs", "sizes"), CASES)
def test_a_step_is_gymnasiums(name, kwargs, sizes):
    twin = problem(name, **{f"kwargs.{key}": value for key, value in kwargs.items()}).environment
    real = gymnasium.make(name, **kwargs).unwrapped

    @given(st.integers(0, 2**32))
    def check(seed):
        states = np.random.default_rng(seed).uniform(-1.05, 1.05, (20, len(sizes))).clip(-1, 1) * sizes
        states, actions, expected = states.astype(np.float32), [], []
        real.action_space.seed(seed)
        for state in states:
            real.reset()
            real.state = state.astype(np.float64)
            actions.append(real.action_space.sample())
            observation, reward, terminated, *_ = real.step(actions[-1])
            expected.append([*observation, reward, terminated])
        state, *others = twin.step(torch.tensor(states).unbind(1), torch.tensor(np.array(actions)), random(20))
        found = np.column_stack(np.broadcast_arrays(*twin.observe(state), *others))
        np.testing.assert_allclose(found, expected, rtol=2e-6, atol=4e-6 * max(sizes))

    check()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("CartPole-v1", "MountainCar-v0", "Acrobot-v1", "Pendulum-v1")),
        ("MountainCar-v0", {"low": -1.0}),
        ("Pendulum-v1", {"x_init": 0.5, "y_init": 2}),
    ],
)
def test_episodes_start_as_gymnasiums_do(name, options):
    twin = problem(name, **{f"options.{key}": value for key, value in options.items()}).environment
    real, starts = gymnasium.make(name).unwrapped, []
    real.reset(seed=0)
    for _ in range(500):
        real.reset(options=options)
        starts.append(real.state)
    ours = np.column_stack(np.broadcast_arrays(*twin.reset(random(500))))
    gap = np.quantile(ours, [0, 0.5, 1], axis=0) - np.quantile(starts, [0, 0.5, 1], axis=0)
    assert (np.abs(gap) <= np.outer([0.02, 0.1, 0.02], np.ptp(starts, axis=0))).all()


@given(st.integers(2, 500), st.floats(-100, 100), st.floats(0.01, 100), st.sampled_from([np.float32, np.float64]))
def test_a_value_falls_in_the_bin_that_it_does_live(n, low, width, dtype):
    for bins in (Bins(n, low, low + width), Bins(n, -width, width)):
        edges = np.linspace(bins.low, bins.high, n + 1).astype(dtype)
        beside = np.nextafter(edges, dtype(-np.inf)), np.nextafter(edges, dtype(np.inf)), edges + dtype(width / n / 3)
        x = torch.tensor(np.concatenate([edges, *beside, dtype([0, -1e-9, np.inf, -np.inf])]))
        assert numbering.row([bins], [x]).tolist() == [bins.index(value) for value in x.tolist()]


def altered(**attributes):
    env = gymnasium.make("CartPole-v1")
    vars(env.unwrapped).update(attributes)
    return env


class Subclass(CartPoleEnv):
    pass


def used():
    env = wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1", max_episode_steps=30))
    env.reset()
    env.step(0)
    return env


@pytest.mark.parametrize(("env", "limit"), [("cartpole", 500), ("CartPole-v0", 200), (CartPoleEnv, None), (used(), 30)])
def test_an_unaltered_task_is_stepped_as_tensors(env, limit):
    twin, live = problem(env), problem(env, model="live")
    assert (type(twin), twin.time_limit) == (TensorProblem, limit)
    assert not isinstance(live, TensorProblem)
    assert (twin.identity, twin.observations) == (live.identity, live.observations)


@pytest.mark.parametrize(
    ("env", "keys"),
    [
        (altered(x_threshold=2.0), {}),
        (altered(step=lambda action: (np.zeros(4, np.float32), 0, True, False, {})), {}),
        (wrappers.ClipReward(gymnasium.make("CartPole-v1"), 0, 0.5), {}),
        (Subclass, {}),
        ("cartpole", {"options.wind": 1}),
    ],
)
def test_an_altered_task_is_stepped_live(env, keys):
    found = problem(env, **keys)
    assert not isinstance(found, TensorProblem)
    assert found.observations.size == 36


def test_a_change_to_gymnasiums_class_is_noticed(monkeypatch):
    monkeypatch.setattr(AcrobotEnv, "book_or_nips", "nips")
    assert not isinstance(problem("acrobot"), TensorProblem)


def test_the_users_bins_span_the_space_where_it_has_bounds():
    parts = problem("CartPole-v1", bins=4).observations.parts
    assert [round(part.high, 3) for part in parts] == [4.8, 2, 0.419, 1.5]


@pytest.mark.parametrize("env", ["cartpole", "acrobot", "pendulum"])
def test_eager_and_fused_give_the_same_bits(env):
    keys = {"env": env, "env.time_limit": 15, "steps": 40, "seeds": 3, "eval_episodes": 2, "log_points": 2}
    assert_same_runs(rltorch.train(**keys, backend="fused"), rltorch.train(**keys, backend="eager"))


def test_the_binned_curves_match_the_references():
    keys = {"gamma": 0.99, "lr.alpha": 0.1, "explore.epsilon": 0.1, "log_points": 1, "eval_episodes": 1}
    car = rltorch.train(env="mountain_car", episodes=5000, seeds=64, **keys).episode_return[0]
    assert_mean(car[:, 1900:2000].mean(1), -189.2, 0.5)
    assert_mean(car[:, 4900:].mean(1), -170.3, 0.6)
    keys |= {"env.bins": [6, 6, 12, 12], "env.low": [-2.4, -3, -0.21, -3.5], "env.high": [2.4, 3, 0.21, 3.5]}
    pole = rltorch.train(env="cartpole", episodes=1000, seeds=1024, **keys).episode_return[0]
    assert_mean(pole[:, 900:].mean(1), 86.7, 1.2)


@pytest.mark.parametrize(("name", "floor"), [("Pendulum-v1", -400), ("Acrobot-v1", -200), ("CartPole-v1", 150)])
def test_the_policy_earns_its_grade_in_the_real_environment(name, floor):
    result = rltorch.train(env=name, seeds=4, eval_episodes=400)
    act, env, returns = result.policy(), gymnasium.make(name, disable_env_checker=True), []
    for seed in range(8):
        (observation, _), total, over = env.reset(seed=seed), 0.0, False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, over = total + reward, terminated or truncated
        returns.append(total)
    grade = result.metrics["greedy_return"][result.best()]
    assert grade > floor
    assert_mean(returns, grade, 0.02 * abs(grade))


def test_any_gymnasium_environment_takes_binned_actions():
    keys = {"env": "MountainCarContinuous-v0", "env.bins": 3, "steps": 30, "seeds": 1, "eval_episodes": 1, "horizon": 5}
    with pytest.raises(rltorch.UserError, match=r"continuous.*env\.action_bins"):
        rltorch.train(**keys)
    result = rltorch.train(**keys, **{"env.action_bins": 2})
    assert [result.action_space.value(k).tolist() for k in range(2)] == [[-1], [1]]
    assert result.metrics["reward_per_step"].item() == pytest.approx(-0.1)  # of 0.1 x the force squared
    with pytest.raises(rltorch.UserError, match="is for a Box"):
        problem("taxi", action_bins=3)
