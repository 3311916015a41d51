"""The multi-step and off-policy agents against figures from an independent float64 simulation."""

import pytest
import torch
from helpers import assert_mean

import rltorch

WALK_19 = {"name": "random_walk", "size": 19, "left_reward": -1}


def errors(episodes, **keys):
    """[seeds, episodes]: the RMS error after each."""
    curve = rltorch.train(metrics=["v_error"], episodes=episodes, log_points=episodes, **keys).curves["v_error"]
    assert curve.x[-episodes:].tolist() == list(range(1, episodes + 1))
    return curve.y[0, :, -episodes:]


def test_example_6_2():
    error = errors(100, algo="td_eval", env="random_walk", q_init=0.5, lr={"alpha": 0.1}, seeds=2000)
    assert_mean(error[:, 24], 0.0569, 0.0001)
    assert_mean(error[:, 99], 0.0555, 0.0002)


@pytest.mark.parametrize(
    ("algo", "alpha", "expected", "error"),
    [
        ({"name": "td_eval", "n": 1}, 0.8, 0.3452, 0.0001),
        ({"name": "td_eval", "n": 4}, 0.4, 0.2636, 0.0003),
        ({"name": "td_eval", "n": 16}, 0.2, 0.3242, 0.0004),
        ({"name": "td_lambda", "lam": 0.8, "traces": "accumulating"}, 0.3, 0.2627, 0.0004),
        ({"name": "td_lambda", "lam": 0.9, "traces": "true_online"}, 0.4, 0.2914, 0.0004),
    ],
    ids=str,
)
def test_the_long_walk(algo, alpha, expected, error):
    assert_mean(errors(10, algo=algo, env=WALK_19, lr={"alpha": alpha}, seeds=4000).mean(1), expected, error)


@pytest.mark.parametrize(
    ("algo", "early", "late"),
    [
        ({"name": "n_step_sarsa", "n": 4}, (-112.8, 0.4), (-27.10, 0.19)),
        ({"name": "tree_backup", "n": 4}, (-133.4, 0.2), (-35.83, 0.19)),
        ({"name": "sarsa_lambda", "lam": 0.8}, (-98.3, 0.3), (-26.12, 0.13)),
        ({"name": "watkins_q", "lam": 0.8}, (-101.2, 0.2), (-29.14, 0.13)),
    ],
    ids=str,
)
def test_cliff_walking(algo, early, late):
    keys = {"gamma": 1, "lr.alpha": 0.2, "explore.epsilon": 0.1, "episodes": 200, "seeds": 1000, "log_points": 1}
    (returns,) = rltorch.train(algo=algo, env="cliff_walking", **keys).episode_return
    assert_mean(returns[:, :50].mean(1), *early)
    assert_mean(returns[:, 150:].mean(1), *late)


def test_figure_5_3():
    """Ordinary sampling has no bias. Weighted sampling starts with less error, and both lose theirs."""
    true = -0.277204

    def estimates(sampling):
        policy = "rltorch.envs.tasks.blackjack_hand:stick_from_20"
        algo = {"name": "mc_off_policy", "policy": policy, "sampling": sampling, "max_length": 20}
        result = rltorch.train(
            algo=algo, env="blackjack_hand", metrics=["start_value"], episodes=50, seeds=500, log_points=10
        )
        assert result.optimal[0]["start_value"] == pytest.approx(true, abs=1e-6)
        return result.curves["start_value"].y[0][:, [-10, -1]]  # after 5 episodes, and after 50

    ordinary, weighted = estimates("ordinary"), estimates("weighted")
    assert_mean(ordinary[:, 0], true)
    assert_mean(ordinary[:, 1], true)
    squared = torch.stack([ordinary, weighted]).sub(true).square().mean(1)
    assert squared[1, 0] < squared[0, 0] / 2
    assert (squared[:, 1] < squared[:, 0] / 2).all()
