"""A grade measures the thing that was learned, and nothing called optimal can be beaten."""

import math

import gymnasium
import pytest
import torch
from helpers import assert_mean

import rltorch
from rltorch import MDP

approx = pytest.approx
LIVE = {"env.model": "live"}


def test_no_learner_beats_the_optimal_return():
    lake = {"name": "gym", "id": "FrozenLake-v1", "kwargs": {"map_name": "8x8"}}
    result = rltorch.train(env=lake, gamma=1, explore={"epsilon": 0.5}, steps=300_000, seeds=16)
    assert result.optimal[0]["greedy_return"] == approx(0.640719, abs=1e-6)
    assert 0.32 < result.metrics["greedy_return"].max() <= result.optimal[0]["greedy_return"]


def test_the_optimal_reward_per_step_is_the_gain():
    result = rltorch.train(env="river_swim", q_init=1e6, steps=100_000, seeds=4)
    assert result.headline == "greedy_reward_per_step"
    assert result.optimal[0]["greedy_reward_per_step"] == approx(668.807, abs=1e-3)
    assert result.metrics["greedy_reward_per_step"].max().item() == approx(668.807, abs=1e-3)


def test_a_circling_policy_never_scores_above_the_optimum():
    loop = MDP([0, 0], [0, 1], [0, 0], 1, [-0.001, -5], [False, True])
    result = rltorch.train(env=loop, gamma=1, steps=300, seeds=2, out="run")
    assert result.metrics["never_finishes"].all()
    assert (result.optimal[0]["greedy_value"], result.metrics["greedy_value"].max()) == (-5, -math.inf)
    assert (result.metrics["greedy_return"] <= result.optimal[0]["greedy_return"] + 1e-9).all()


def test_a_time_limit_makes_an_endless_reward_finite():
    fountain = MDP([0], [0], [0], [1], [1], [False], time_limit=3)
    assert rltorch.train(algo="policy_iteration", env=fountain, gamma=1).v.item() == 3
    learned = rltorch.train(env=fountain, gamma=1, steps=30, seeds=1)
    assert learned.metrics["greedy_return"].item() == learned.optimal[0]["greedy_return"] == 3
    assert "q_error" not in learned.metrics


def test_a_bound_that_needs_the_time_says_so():
    keys = {"env": "frozen_lake_8x8", "steps": 100, "seeds": 1}
    assert any("greedy on Q* earns 0.863" in note for note in rltorch.train(**keys).notes)
    assert any("tune env=frozen_lake_8x8 gamma=0.9" in note for note in rltorch.train(**keys, gamma=0.9).notes)
    assert not any("greedy on Q*" in note for note in rltorch.train(steps=100, seeds=1).notes)
    planned = rltorch.train(algo="backward_induction", env="frozen_lake_8x8", gamma=1)
    assert planned.metrics["start_value"].item() == approx(0.913220, abs=1e-6)
    assert "greedy_value" not in planned.metrics


def test_solvers_and_learners_agree_on_a_terminal_state():
    assert rltorch.solve("cliff_walking").v[47] == rltorch.train(env="cliff_walking", steps=9).v[0, 0, 47] == 0


def test_v_error_covers_the_states_that_were_never_visited():
    keys = {"algo.starts": "env", "episodes": 1, "seeds": 20, "q_init": 0.5}
    result = rltorch.train(algo="mc_eval", env="random_walk", **keys)
    assert not result.visited[..., 1:6].all()
    errors = result.v[0, :, 1:6].nan_to_num(0.5) - torch.arange(1, 6) / 6
    assert result.metrics["v_error"][0].numpy() == approx(errors.square().mean(1).sqrt().numpy())


def test_evaluation_on_a_grid_of_discounts_equals_each_alone():
    keys = {"algo": "mc_eval", "env": "cliff_walking", "steps": 30_000, "seeds": 2}
    grid = rltorch.train(gamma=[0.5, 1], **keys)
    for setting, gamma in enumerate([0.5, 1]):
        assert torch.equal(grid.metrics["v_error"][setting], rltorch.train(gamma=gamma, **keys).metrics["v_error"][0])


def test_every_curve_covers_all_seeds():
    result = rltorch.train(env="cliff_walking", steps=500, seeds=150)
    assert {curve.y.shape[1] for curve in result.curves.values()} == {150}
    assert torch.equal(result.curves["greedy_return"].y[..., -1], result.metrics["greedy_return"].float())


def test_curves_by_episode_hold_each_run_at_that_episode():
    keys = {"algo": "mc_eval", "env": "random_walk", "seeds": 5, "metrics": ["v_error"]}
    curve = rltorch.train(episodes=20, log_points=10, **keys).curves["v_error"]
    assert (curve.axis, curve.x.tolist()) == ("episode", list(range(0, 21, 2)))
    assert torch.equal(curve.y[..., 3], rltorch.train(episodes=6, **keys).metrics["v_error"].float())


@pytest.mark.parametrize("budget", [{"steps": 4000}, {"episodes": 4000}], ids=str)
def test_regret_and_the_share_of_optimal_actions(budget):
    arms = MDP(0, [0, 1, 2, 3], 0, 1, [1, 1, 0.5, -1], True)
    result = rltorch.train(env=arms, explore={"epsilon": 1}, metrics=["regret", "optimal_actions"], **budget)
    assert_mean(result.metrics["optimal_actions"], 0.5)
    assert_mean(result.curves["optimal_actions"].y[..., 7], 0.5)
    assert result.metrics["regret"].numpy() == approx(4000 * (1 - result.metrics["reward_per_step"].numpy()))
    assert_mean(result.curves["regret"].y[..., 24], 2000 * 2.5 / 4)


def test_each_seed_is_graded_against_its_own_problem():
    def lottery(seed):
        return MDP(0, [0, 1], 0, 1, [seed, 2.5], True)

    result = rltorch.train(env=lottery, q_init=9, lr={"alpha": 1}, steps=50, seeds=5, metrics=["regret"])
    assert result.metrics["greedy_return"].flatten().tolist() == [2.5, 2.5, 2.5, 3, 4]
    assert not result.metrics["q_error"].any()
    assert result.optimal[0]["greedy_return"] == approx(2.9)
    assert result.metrics["regret"].numpy() == approx(
        50 * (result.metrics["greedy_return"] - result.metrics["reward_per_step"]).numpy()
    )
    assert torch.equal(
        rltorch.train(env=lottery, q_init=9, lr={"alpha": 1}, steps=50, seeds=1, first_run=4).q[0, 0], result.q[0, 4]
    )


def test_a_map_that_changes_is_graded_as_it_stands():
    env = {"name": "gridworld", "map": ["SXG", "..."], "later_map": ["S.G", "..."], "change_at": 2000}
    result = rltorch.train(
        env=env, explore={"epsilon": 0.5}, steps=4000, seeds=2, log_points=8, metrics=["greedy_return"]
    )
    assert result.curves["greedy_return"].y[0, :, [3, 8]].tolist() == [[-4, -2]] * 2
    assert result.optimal[0]["greedy_return"] == -2


class Bandit(gymnasium.Env):
    """Each instance draws its arms once."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(3)
    noise, arms = 0, None

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        if self.arms is None:
            self.arms = self.np_random.normal(size=3)
        return 0, {}

    def step(self, action):
        return 0, self.arms[action] + self.noise * self.np_random.normal(), True, False, {}


def test_a_live_run_is_graded_on_the_instance_that_it_learned():
    result = rltorch.train(env=Bandit, q_init=9, lr={"alpha": 1}, steps=50, seeds=8)
    assert not result.optimal
    assert result.metrics["greedy_return"].numpy() == approx(result.q.amax(-1)[..., 0].numpy(), abs=1e-5)


def test_the_best_live_run_is_scored_on_episodes_that_did_not_choose_it():
    noise = type("Noise", (Bandit,), {"noise": 1, "arms": [0, 0, 0]})
    results = [rltorch.train(env=noise, steps=10, seeds=30, seed=k, eval_episodes=1, **LIVE) for k in range(12)]
    assert_mean([result.metrics["greedy_return"][result.best()] for result in results], 0)


def test_to_survive_until_the_limit_is_no_failure():
    ledge = MDP(0, [0, 1], 0, 1, [1, 0], [False, True], time_limit=5)
    assert "never_finishes" not in rltorch.train(env=ledge, steps=100, seeds=2).metrics
    short = rltorch.train(env="cartpole", steps=50, seeds=2, **LIVE, **{"env.time_limit": 3})
    assert (short.metrics["greedy_return"] == 3).all()
    assert not short.metrics["never_finishes"].any()
    assert rltorch.train(env="taxi", steps=10, seeds=2, eval_episodes=1, **LIVE).metrics["never_finishes"].all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metrics": [lambda run: run.q]}, r"must return shape \[runs\]"),
        ({"metrics": ["regrets"]}, "some of greedy_return"),
        ({"metrics": ["regret"], **LIVE}, "needs a model"),
        ({"metrics": ["v_error"]}, "does not apply"),
        ({"metric": "reward"}, "not a metric"),
        ({"metric": "regret"}, r"metrics=\[regret\]"),
    ],
)
def test_a_wrong_metric_is_refused_before_training(keys, message):
    with pytest.raises(rltorch.UserError, match=message):
        rltorch.train(steps=2e9, seeds=2, **keys)
