from concurrent.futures import ThreadPoolExecutor

import gymnasium
import pytest
import torch

import rltorch

FOUNTAIN = rltorch.MDP([0], [0], [0], [1], [1], [False])


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ({"gamma": 0.9}, 10),
        ({"gamma": 0.9, "horizon": 3}, 2.71),
        ({"gamma": 1, "env.time_limit": 3}, 3),
        ({"gamma": 0.9, "env.time_limit": 3, "method": "backward_induction"}, 2.71),
        ({"method": "average_reward"}, 1),
    ],
)
def test_solve(keys, value):
    assert rltorch.solve(FOUNTAIN, **keys).value == pytest.approx(value)


@pytest.mark.parametrize(
    "keys",
    [
        {"steps": 5},
        {"algo": "sarsa"},
        {"env.id": "Taxi-v4"},
        {"horizon": 3, "method": "value_iteration"},
        {"gamma": 0.5, "method": "average_reward"},
    ],
)
def test_solve_refuses_what_it_would_ignore(keys):
    with pytest.raises(rltorch.UserError, match="has no effect"):
        rltorch.solve(FOUNTAIN, **keys)


def test_eight_threads_learn_what_one_does():
    def learn(seed):
        return rltorch.train(env="frozen_lake", q_init=1, steps=100, seeds=1, seed=seed % 2, log_points=1).q

    with ThreadPoolExecutor(8) as pool:
        tables = list(pool.map(learn, range(8)))
    assert all(torch.equal(table, learn(0)) for table in tables[:3:2])


def test_an_environment_that_has_rendered_trains():
    pytest.importorskip("pygame")
    env = gymnasium.make("FrozenLake-v1", render_mode="rgb_array")
    env.reset()
    env.render()
    assert rltorch.train(env=env, steps=100, seeds=1).finished
