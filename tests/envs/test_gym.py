import math
import random

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from helpers import TD, assert_mean, assert_same_mean, assert_same_runs

import rltorch
from rltorch.config import schema
from rltorch.envs.gym import gym_spaces
from rltorch.envs.spaces import from_data

approx = pytest.approx
LINE = {"desc": ["SFG"], "is_slippery": False}
LINE_Q = np.array([[0.81, 0.81, 0.9, 0.81], [0.81, 0.9, 1, 0.9], [0, 0, 0, 0]])
EXHAUSTIVE = {"explore.epsilon": 1, "lr.alpha": 1, "gamma": 0.9, "steps": 1500, "seeds": 2, "eval_episodes": 1}


def line(**kwargs):
    return gymnasium.make("FrozenLake-v1", **LINE, **kwargs)


def floats():
    return Scripted(observation_space=spaces.Box(np.float32([0, -np.inf]), np.float32([1, np.inf])))


class Scripted(gymnasium.Env):
    """Counts its steps, and returns whatever `script` makes of the count and the action."""

    def __init__(self, script=None, observation_space=None, action_space=None):
        self.observation_space, self.action_space = (
            observation_space or spaces.Discrete(3),
            action_space or spaces.Discrete(2),
        )
        self.script, self.count = script, 0

    def reset(self, seed=None, options=None):
        return 0, {"action_mask": [1, 0]}

    def step(self, action):
        self.count += 1
        return self.script(self.count, action)


@pytest.mark.parametrize("backend", ["fused", "eager"])
def test_the_line_stepped_live(backend):
    result = rltorch.train(env={"name": "frozen_lake", "kwargs": LINE, "model": "live"}, backend=backend, **EXHAUSTIVE)
    assert result.q[0, 0].numpy() == approx(LINE_Q)
    assert result.visited[0, 0].tolist() == [True, True, False]
    assert result.metrics["greedy_value"].mean().item() == approx(0.9)


def test_a_reward_wrapper_is_heeded():
    def doubled():
        return gymnasium.wrappers.TransformReward(line(), lambda reward: 2 * reward)

    assert rltorch.train(env=doubled, **EXHAUSTIVE).q[0, 0].numpy() == approx(2 * LINE_Q)
    with pytest.raises(rltorch.UserError, match="not what it does: in state 1, action 2"):
        rltorch.train(env=doubled, **{"env.model": "table"})


def test_a_subclass_with_its_own_step_is_heeded():
    class Mirrored(FrozenLakeEnv):
        def step(self, action):
            return super().step((action + 2) % 4)

    assert rltorch.train(env=lambda: Mirrored(**LINE), **EXHAUSTIVE).q[0, 0].numpy() == approx(LINE_Q[:, [2, 3, 0, 1]])


def test_a_table_that_leaves_out_the_fickle_passenger_is_refused():
    env = {"name": "taxi", "kwargs": {"fickle_passenger": True, "fickle_probability": 1.0}, "model": "table"}
    with pytest.raises(rltorch.UserError, match="not what it does"):
        rltorch.train(env=env)


def test_a_harmless_wrapper_and_a_checked_table_keep_the_model():
    assert rltorch.solve(lambda: gymnasium.wrappers.RecordEpisodeStatistics(line()), 0.9).value == approx(0.9)
    wrapped = {"name": "gym", "id": lambda: gymnasium.Wrapper(gymnasium.make("FrozenLake-v1")), "model": "table"}
    assert rltorch.solve(wrapped).value == approx(0.542026, abs=1e-6)


@pytest.mark.parametrize("model", ["auto", "live"])
def test_the_tightest_of_nested_time_limits_holds(model):
    def nested():
        return gymnasium.wrappers.TimeLimit(gymnasium.make("CliffWalking-v1", max_episode_steps=5), 50)

    keys = {"env": nested, "env.model": model, "episodes": 4, "seeds": 2}
    assert (rltorch.train(**keys).episode_length == 5).all()
    assert (rltorch.train(**keys, **{"env.time_limit": 9}).episode_length == 9).all()


@pytest.mark.parametrize("algo", [*TD, {"name": "mc_control", "starts": "env"}], ids=str)
def test_live_and_tensor_stepping_agree(algo):
    keys = {"algo": algo, "episodes": 40, "q_init": 0.5, "gamma": 0.9, "log_points": 1}
    env = {"name": "frozen_lake", "kwargs": {"desc": ["SFF", "HFG"], "success_rate": 0.7}, "time_limit": 8}
    live, table = (
        rltorch.train(env=env | {"model": "live"}, seeds=150, **keys),
        rltorch.train(env=env, seeds=5000, **keys),
    )
    for name in ("online_return", "episode_length", "start_value", "greedy_return"):
        assert_same_mean(live.metrics[name], table.metrics[name])


def test_live_runs_repeat_and_do_not_depend_on_the_batch():
    keys = {
        "env": {"name": "taxi", "model": "live", "action_mask": True},
        "steps": 400,
        "algo": "sarsa",
        "eval_episodes": 1,
    }
    first = rltorch.train(seeds=3, **keys)
    assert_same_runs(first, rltorch.train(seeds=3, backend="eager", **keys))
    assert torch.equal(first.q[0, 2], rltorch.train(seeds=1, first_run=2, **keys).q[0, 0])
    assert not first.q[:, :, ~rltorch.make_mdp({"name": "taxi", "action_mask": True}).legal].any()


def test_an_environment_that_uses_global_randomness_repeats_too():
    def make():
        return Scripted(lambda count, action: (random.randrange(3), np.random.rand(), False, False, {}))  # noqa: NPY002

    before = random.getstate()
    assert_same_runs(*(rltorch.train(env=make, steps=100, seeds=2, horizon=5) for _ in range(2)))
    assert random.getstate() == before


def test_a_task_that_never_ends_is_graded_by_reward_per_step():
    offset = spaces.Discrete(2, start=5)
    result = rltorch.train(
        env=lambda: Scripted(lambda n, a: (0, a, False, False, {}), action_space=offset),
        gamma=0.5,
        steps=3000,
        seeds=2,
        horizon=20,
        **{"env.model": "live"},
    )
    assert (result.headline, result.score(), result.policy()(0)) == ("greedy_reward_per_step", 6, 6)


@pytest.mark.parametrize("model", ["auto", "live"])
def test_masks_hold_in_acting_and_in_targets(model):
    def make():
        return Scripted(lambda n, a: (0, -1 if a == 0 else math.nan, False, False, {"action_mask": [1, 0]}))

    result = rltorch.train(env=make, horizon=5, **EXHAUSTIVE, **{"env.action_mask": True, "env.model": model})
    assert result.q[0, 0, 0].tolist() == approx([-10, 0])
    assert result.policy()(0) == 0


def test_cartpole_learns():
    result = rltorch.train(env="cartpole", seeds=4, steps=25_000, eval_episodes=3)
    assert result.metrics["greedy_return"].mean() > 100  # random play lasts about 22 steps


def test_a_random_lake_is_drawn_once():
    keys = {"env": {"name": "frozen_lake", "kwargs": {"map_name": None}}, "steps": 2000, "seeds": 2}
    assert_same_runs(rltorch.train(**keys), rltorch.train(**keys))
    with pytest.raises(rltorch.UserError, match="new lake on every call"):
        rltorch.train(env=lambda: gymnasium.make("FrozenLake-v1", map_name=None))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([[2, 3], [2, 2]], start=[[1, -1], [0, 0]]),
        spaces.MultiBinary(3),
        spaces.Box(-1, 2, (2,), np.int8),
        spaces.Tuple(
            [spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(3, start=1), b=spaces.Box(0, 1, (), np.int64))]
        ),
    ],
    ids=str,
)
def test_spaces_are_numbered_one_to_one(space):
    ours = from_data(gym_spaces.observation_space(space, schema.Env()).data())
    assert [ours.index(ours.value(index)) for index in range(ours.size)] == list(range(ours.size))
    space.seed(0)
    assert {ours.index(space.sample()) for _ in range(400)} == set(range(ours.size))


def test_row_major_order_and_bins():
    space = spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(-np.inf, np.inf, (1,))])
    ours = gym_spaces.observation_space(space, schema.Env(bins=4, low=0, high=1))
    assert [ours.index(([1, 2], [x])) - 20 for x in (-9, 0.1, 0.3, 0.74, 1, math.inf)] == [0, 0, 1, 2, 3, 3]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Taxi-v3", "Taxi-v4"),
        ("Nothing-v0", "package:Name-v0"),
        ("nowhere:Env", "no module nowhere"),
        ("MountainCarContinuous-v0", "actions are continuous"),
        (floats, "env.bins"),
        ({"name": "gym", "id": floats, "bins": 4}, "Dimension 1 .* env.low"),
        ({"name": "gym", "id": "MountainCar-v0", "bins": 100_000}, "too large"),
        ({"name": "frozen_lake", "kwargs": {"success_rate": 1.5}}, "a probability is -0.25"),
        ({"name": "frozen_lake", "kwargs": {"desc": ["FG"]}}, "no start"),
        ({"name": "frozen_lake", "kwargs": {"slippery": False}}, "does not accept env.kwargs"),
        ({"name": "frozen_lake", "action_mask": True}, "no action_mask"),
        (
            lambda: Scripted(lambda n, a: (7, 0, False, False, {})),
            "observation 7 after action . at observation 0.*from 0 to 2",
        ),
        (lambda: Scripted(lambda n, a: (1, math.nan, False, False, {})), "reward nan after action"),
        (lambda: Scripted(lambda n, a: (1, 0, False, {})), "must return .observation, reward, terminated, truncated"),
        (lambda: Scripted(action_space=spaces.Text(3)), "cannot hold"),
        (
            {
                "name": "gym",
                "action_mask": True,
                "id": lambda: Scripted(lambda n, a: (1, 0, False, False, {"action_mask": [0, 0]})),
            },
            "dead end",
        ),
    ],
)
def test_a_faulty_environment_gets_a_short_error(env, message, tmp_path):
    with pytest.raises(rltorch.UserError, match=message) as caught:
        rltorch.train(env=env, steps=1000, seeds=2, out="run")
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "run").exists()


def test_a_crash_keeps_what_was_learned_and_can_be_resumed():
    limit = 500

    def make():
        return Scripted(lambda n, a: (0, 1 if n < limit else 1 / 0, n % 5 == 0, False, {}))

    with pytest.raises(ZeroDivisionError, match="What was learned is in run"):
        rltorch.train(env=make, steps=2000, seeds=2, out="run", eval_episodes=1)
    kept = rltorch.load("run")
    assert (kept.finished, kept.steps, bool(kept.q.max() > 1)) == (False, 2 * 499, True)
    limit = math.inf
    resumed = rltorch.train(env=make, resume="run")
    assert (resumed.finished, resumed.steps) == (True, 4000)
    assert resumed.metrics["online_return"].tolist() == [[5, 5]]


def test_an_edited_environment_is_neither_pooled_nor_resumed():
    def paying(prize):
        return lambda: Scripted(lambda n, a: (0, prize, True, False, {}))

    keys = {"steps": 50, "seeds": 2, "eval_episodes": 1}
    first = rltorch.train(env=paying(1), out="run", **keys)
    assert len(rltorch.compare(first, rltorch.train(env=paying(1), seed=1, **keys)).entries) == 1
    with pytest.raises(rltorch.UserError, match="different environments"):
        rltorch.compare(first, rltorch.train(env=paying(100), seed=1, **keys))
    with pytest.raises(rltorch.UserError, match="environment has changed"):
        rltorch.train(env=paying(100), resume="run", steps=100)


def test_an_edit_that_shows_late_is_not_taken_for_a_repeat():
    def paying(prize):
        return lambda: Scripted(lambda n, a: (0, prize["late"] * (n > 200), True, False, {}))

    keys = {"steps": 300, "seeds": 2, "eval_episodes": 1}
    with pytest.raises(rltorch.UserError, match="came out differently"):
        rltorch.compare([rltorch.train(env=paying({"late": p}), **keys) for p in (1, 9)])
    assert len(rltorch.compare([rltorch.train(env=paying({"late": p}), label=p, **keys) for p in (1, 9)]).entries) == 2


def test_factories_that_carry_different_numbers_are_not_pooled():
    def paying(prize):
        return lambda: Scripted(lambda n, a: (0, prize * (n > 200), True, False, {}))

    with pytest.raises(rltorch.UserError, match="different environments"):
        rltorch.compare([rltorch.train(env=paying(p), seed=p, steps=50, seeds=2, eval_episodes=1) for p in (1, 9)])


def test_a_resume_remembers_the_masks():
    keys = {"env.model": "live", "env.action_mask": True, "seeds": 1, "eval_episodes": 1}
    first, resumed = rltorch.train(steps=2000, out="run", **keys), rltorch.train(resume="run")
    seen = first.visited[0, 0]
    legal = rltorch.make_mdp("taxi", **{"env.action_mask": True}).legal
    assert torch.equal(resumed.legal[seen], legal[seen])
    assert torch.equal(resumed.actions, first.actions)


def test_masks_that_the_observation_does_not_settle():
    class Offers(Scripted):
        """Action 1 pays 1, and is on offer half the time."""

        def reset(self, seed=None, options=None):
            gymnasium.Env.reset(self, seed=seed)
            return 0, {"action_mask": [1, self.np_random.integers(2)]}

    def make():
        return Offers(lambda n, a: (0, a, True, False, {}))

    result = rltorch.train(env=make, steps=300, seeds=16, eval_episodes=50, **{"env.action_mask": True, "lr.alpha": 1})
    assert (result.actions[..., 0] == 1).all()
    assert torch.equal(result.metrics["start_value"], result.metrics["greedy_return"])
    assert_mean(result.metrics["start_value"], 0.5)


def test_episodes_longer_than_the_horizon_are_pointed_out():
    result = rltorch.train(
        env=lambda: Scripted(lambda n, a: (0, 1, n % 1500 == 0, False, {})), steps=3000, seeds=1, eval_episodes=1
    )
    assert "about 1,500 steps" in result.notes[0]
